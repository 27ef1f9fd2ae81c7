"""Download a model from Hugging Face: `python download_model.py MODEL PATTERN...`.

It prints the model's directory, whose name is the revision. Like `embed.py`, it runs in an
environment of its own.
"""

import sys

# Socket timeouts overflow at 2**31 milliseconds, and HF_HUB_*_TIMEOUT may be set above that.
MAX_TIMEOUT_SECONDS = 86_400


def main(model: str, *patterns: str) -> None:
    from huggingface_hub import constants, snapshot_download

    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), MAX_TIMEOUT_SECONDS))
    try:
        print(snapshot_download(model, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's client has many kinds
        sys.exit(f"the download failed ({type(error).__name__}: {' '.join(str(error).split())})")


if __name__ == "__main__":
    main(*sys.argv[1:])
