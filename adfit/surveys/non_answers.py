"""Recognition of cells that record the absence of an answer, such as "Don't know" and #NULL!."""

import re

from adfeat.table.error_values import ERROR_VALUES
from adfeat.table.text import normalize_text
from adfeat.table.values import is_blank
from adfit.surveys.choices import normalize_choice, split_code_and_label

# How statistics programs and databases export an empty cell.
_NULL_MARKERS = {"#null!", ".", "nan", "null", "-", "--", "–", "—", "―", "ー"}
# Without apostrophes and periods. "知らない" and "don't remember" are absent: they mean "no" in a recognition question.
_NON_ANSWER_LABELS = {
    *("dont know", "do not know", "dk", "dkna", "unknown", "cant say", "cannot say", "cant choose", "no idea"),
    *("no answer", "no response", "no reply", "not answered", "unanswered", "did not answer", "didnt answer"),
    *("refused", "refusal", "refuse", "ref", "declined", "skipped", "not asked", "not stated", "missing"),
    *("na", "not applicable", "does not apply", "doesnt apply", "not available", "inapplicable"),
    *("わからない", "分からない", "分らない", "判らない", "解らない", "わかりません", "分かりません", "不明"),
    *("無回答", "未回答", "回答なし", "回答拒否", "答えたくない", "回答したくない", "回答しない", "非該当"),
    *("weiss nicht", "weiss ich nicht", "ich weiss nicht", "ich weiss es nicht", "wn"),
    *("keine angabe", "keine angaben", "keine antwort", "ka", "k a", "verweigert", "nicht zutreffend"),
    *("ne sait pas", "ne sais pas", "je ne sais pas", "nsp", "sans réponse", "pas de réponse", "non-réponse"),
    *("ne se prononce pas", "nspp", "refus", "sans objet", "non concerné"),
    *("no sabe", "no sé", "no lo sé", "no contesta", "no responde", "sin respuesta", "no aplica", "ns", "nc", "nr"),
    *("non so", "non sa", "non risponde", "nessuna risposta", "não sei", "não sabe", "não respondeu", "sem resposta"),
    *("weet niet", "weet ik niet", "geen antwoord", "nvt"),
}
_FORGOTTEN_LABELS = {"cant remember", "dont remember", "cant recall", "覚えていない"}  # only beside "don't know"
_REFUSAL = re.compile(r"(id |i would )?(prefer|rather|refuse|decline)[sd]? (not )?(to )?(say|answer|respond|disclose)")
# These are also used as the label of a scale's midpoint.
_UNCERTAIN_LABELS = {"not sure", "im not sure", "unsure", "no opinion", "sans opinion", "keine meinung"}
_IGNORED_CHARACTERS = re.compile(r"['´`.!?。]|^i (?=d)")
_LABEL_SEPARATOR = re.compile(r"[/,;・、()\[\]]| or | - ")


def is_null_marker(cell: str) -> bool:
    return normalize_text(cell) in _NULL_MARKERS


def is_non_answer(cell: str) -> bool:
    """Return whether `cell` is blank, an error value, or a label such as "DK/Refused", with or without a code."""
    if cell in ERROR_VALUES or is_blank(cell) or is_null_marker(cell):
        return True
    phrases = [phrase for phrase in _split_phrases(cell) if phrase not in _FORGOTTEN_LABELS]
    return bool(phrases) and all(
        phrase in _NON_ANSWER_LABELS or phrase in _UNCERTAIN_LABELS or _REFUSAL.fullmatch(phrase) for phrase in phrases
    )


def is_midpoint_label(cell: str) -> bool:
    """Return whether `cell` has a label such as "Not sure", which is an answer if its code is inside the scale."""
    return _UNCERTAIN_LABELS.issuperset(_split_phrases(cell))


def _split_phrases(cell: str) -> list[str]:
    _, label = split_code_and_label(normalize_choice(cell))
    phrases = _LABEL_SEPARATOR.split(re.sub(r"\bn/a\b", "na", label))
    return [_IGNORED_CHARACTERS.sub("", phrase.strip()) for phrase in phrases if phrase.strip()]
