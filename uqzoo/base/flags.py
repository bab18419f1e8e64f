"""The library's messages give their remedies in Python. These are the same as flags."""

import re

_FLAGS = {
    r"\b(?:fit\.)?loo\(repair=True\)|\brepair=True": "--refits",
    r"\bmethod='(\w+)'": r"--method \1",
    r"\btask='(\w+)'": r"--task \1",
    r"\bfolds=([0-9]+)": r"--folds \1",
    r"\ba budget of 2 or more": "--refits 2 or more",
    r"\bnoise='(\w+)'": r"--noise \1",
    r"\b(exposure|censored|noise)_column\b": r"--\1-column",
    r"(?<=-column and )censoring\b": "--censoring",
    r"\bresolution=1\b": "--resolution 1",
    r"\btransform='sqrt'|(?<=use )'sqrt'": "--transform sqrt",
    r"\bcount_copies=True": "--count-copies",
    r"\btime=(?=,)": "--time",
    r"\bfit\.suggest\b": "uqzoo suggest",
    r"\bgroups=(?=,)": "--group",
    r"\bgroups=('[^']*')": r"--group \1",
    r"\bwith fill_missing=True": "without --drop-missing",
    r"\bamong the effects\b": "in --effects",
    r"\btest=(?=\.)": "--test",
    r"replace it with NaN, or pass (\S+) on the command line": r"pass \1",
    r"\btransform='log'": "--log",
    r"\b([Rr]aise) tune and draws": r"\1 --tune and --draws",
    r"\b([Rr]aise) (tune|draws)\b": r"\1 --\2",
}


def in_flags(message: str) -> str:
    """The message for a user of the command line."""
    for python, flag in _FLAGS.items():
        message = re.sub(python, flag, message)
    return message
