"""Choosing between cp1252 and cp932 for bytes that are valid in both: "It’s" also reads as "It痴"."""

import re

_WESTERN_SEQUENCE = re.compile(
    r"""(?=[^\x00-\x7f])(?:
      (?<=[A-Za-z]) [À-ÿœšž]{1,3}  |  [À-ÿœ]{1,3} (?=[A-Za-z])            # accented letters in a word
    | (?<=[A-Za-zÀ-ÿ]) ’ (?=[A-Za-zÀ-ÿ]{2}|[dmstS]\b)                     # an apostrophe
    | [‘“„•–—ŒŠŽ] (?=[A-Za-zÀ-ÿ][a-zà-ÿ'’]|[A-Z]{3})                      # the start of a word
    | (?<=[a-zà-ÿ.!?]) [’”“–—…™®]                                         # the end of a word
    | (?<![^\x00-\x7f]) [€\xa0-ß] (?![^\x00-\x7f])                        # a single symbol, such as £ or °
    )""",
    re.VERBOSE,
)
_JAPANESE_WORD = re.compile("(?<![A-Za-z])[ぁ-ヿ一-鿿！-～]{2,}+(?![a-z])")


def is_western_text(text: str) -> bool:
    """Return whether each non-ASCII character of `text` is in a position where Western languages use it."""
    return _WESTERN_SEQUENCE.sub("", text).isascii()


def contains_japanese_word(text: str) -> bool:
    return bool(_JAPANESE_WORD.search(text))
