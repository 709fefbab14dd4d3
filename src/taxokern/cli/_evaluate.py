"""`taxokern evaluate`"""

import json

from taxokern.cli import _deciding as deciding
from taxokern.cli import _options as options
from taxokern.cli._console import notify
from taxokern.cli._report import check_report, data_name
from taxokern.cli._scores import show_accuracy, show_average_precision


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    labels: options.Labels = None,
    split: options.Split = None,
    label_column: options.LabelColumn = None,
    id_column: options.IdColumn = None,
    drop: options.Drop = None,
    choose: deciding.Choose = None,
    min_confidence: deciding.MinConfidence = None,
    target_accuracy: deciding.TargetAccuracy = None,
    unknown_rate: deciding.UnknownRate = None,
    top: deciding.Top = None,
    as_json: options.Json = False,
    report: options.Report = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    strict: options.Strict = False,
    device: options.Device = "cpu",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Score a model on labelled data: accuracy and similarity, or average precision."""
    from taxokern.cli._inputs import counting_unreadable, extraction, load_model, read_for
    from taxokern.evaluation._internal import score_model

    check_report(report, [model_file, *data, labels])
    model = load_model(model_file, extraction(jobs, strict, device, cache, no_cache))
    asked = deciding.given(choose, min_confidence, target_accuracy, unknown_rate, top)
    policy = deciding.policy_for(model, model_file, asked)
    dataset = read_for(
        model, data, label_column, labels=labels, split=split, id_column=id_column, drop=drop
    )
    with counting_unreadable():
        result = score_model(
            model, dataset.X, dataset.y, dataset.items, dataset.ap_definition, policy, jobs
        )
    if as_json:
        print(json.dumps(result.scores, allow_nan=False))
    elif "accuracy" in result.scores:
        show_accuracy(result.scores)
    else:
        show_average_precision(result.scores)
    if report is not None:
        from taxokern.report import write_report

        title = f"{model_file.name} on {data_name(data, split)}"
        write_report(result, report, title=title, n_jobs=jobs)
        notify(f"Wrote {report}.")
