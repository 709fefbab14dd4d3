"""Getting a pretrained model's files from the Hugging Face Hub."""

from pathlib import Path

from taxokern.exceptions import InputError


def download(name: str, file: str, revision: str | None) -> Path:
    """Return the path of a model's file in the Hugging Face cache, fetching it if needed."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():  # transformers would load it in place of the Hub's model
        raise InputError(
            f"The folder {Path(name).resolve()} hides the model {name} on the Hugging Face Hub. "
            "Give the folder's path to use it. To use the Hub's, rename it or work elsewhere."
        )
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except (OSError, ValueError) as error:
        if revision is None or file == "preprocessor_config.json":
            raise OSError(
                f"Cannot get the {file} of {name} from the Hugging Face Hub. Check that this is "
                "the name of an image model and that you are online, or give a model's folder."
            ) from error
        raise OSError(
            f"Cannot get revision {revision} of {name}, which was used in fitting, from the "
            "Hugging Face Hub. Check that you are online. If the revision is gone, fit again."
        ) from error
