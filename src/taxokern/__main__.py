"""`python -m taxokern` is the `taxokern` command."""

from taxokern.cli import main

if __name__ == "__main__":
    main()
