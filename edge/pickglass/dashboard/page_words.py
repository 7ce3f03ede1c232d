"""Messages name the command line's options. In the browser they name the page's fields instead."""

import re

_WORDS = {
    " (--false-alarms)": "",
    " (--reviews)": "",
    " in the --report": "",
    "`train --like`": "Training again",
    "--like and --pass-grade": "that lowest passing grade",
    "more --false-alarms": "more false alarms",
    "a --false-alarms": "a share of false alarms",
    "each --false-alarms": "each share of false alarms",
    "--false-alarms": "the share of false alarms",
    "--min-size": "a least size",
    "--per-100m": "a number of false defects in 100 m",
    "--profile or --mm-per-px": "the millimetres per pixel",
    "--mm-per-px": "the millimetres per pixel",
    "--ignore": "a mask",
    "--expect": "\N{LEFT DOUBLE QUOTATION MARK}What passes\N{RIGHT DOUBLE QUOTATION MARK}",
    "give --length": "give the sheet its ticket's length",
    "with --hole, or give --no-holes": "in its picture, or tell the sheet that none is one",
    "choose with --lot": "choose its lot",
    "--from and --to": "From and To",
}
_PHRASES = re.compile("|".join(rf"{re.escape(phrase)}(?![\w-])" for phrase in sorted(_WORDS, key=len, reverse=True)))


def in_page_words(text: str) -> str:
    """An option that has no field, such as one of the dashboard's own, stays as it is."""
    return _PHRASES.sub(lambda found: _WORDS[found[0]], text)
