"""The error values of spreadsheets, as workbooks store them and as CSV files exported from workbooks spell them."""

USER_MISSING = "#MISSING"  # The reader's text for a value that an SPSS file declares missing.
# Blanks, in several of Excel's languages: "no value is available", and the rate or mean of no answers.
NOT_AVAILABLE_VALUES = frozenset(
    {USER_MISSING, "#N/A", "#NV", "#N/D", "#N/B", "#N/DISP", "#DIV/0!", "#¡DIV/0!", "#DEEL/0!"}
)
UNCALCULATED_FORMULA = "#UNCALCULATED!"  # The reader's text for a formula with no saved value.
GENERIC_ERROR = "#ERROR!"
_LIBREOFFICE_ERROR_CODES = range(501, 541)

FORMULA_ERRORS = frozenset(
    {
        UNCALCULATED_FORMULA,
        GENERIC_ERROR,
        *("#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!"),
        *("#CONNECT!", "#BUSY!", "#UNKNOWN!", "#PYTHON!", "#EXTERNAL!", "#GETTING_DATA"),
        *("#BEZUG!", "#WERT!", "#ZAHL!", "#ÜBERLAUF!", "#KALK!"),
        *("#VALEUR!", "#NOM?", "#NOMBRE!", "#NUL!"),
        *("#¡REF!", "#¡VALOR!", "#¿NOMBRE?", "#¡NUM!", "#¡NULO!"),
        *("#RIF!", "#VALORE!", "#NOME?", "#NULLO!", "#VALOR!", "#NÚM!", "#NULO!"),
        *("#VERW!", "#WAARDE!", "#NAAM?", "#GETAL!", "#LEEG!"),
        "#スピル!",
        *(f"{prefix}:{code}" for prefix in ("Err", "Fehler") for code in _LIBREOFFICE_ERROR_CODES),
    }
)
ERROR_VALUES = FORMULA_ERRORS | NOT_AVAILABLE_VALUES


def describe_formula_error(cell: str) -> str:
    """Return the cause and remedy for `cell`, which is one of `FORMULA_ERRORS`."""
    if cell == UNCALCULATED_FORMULA:
        return (
            "the formula has no saved value. "
            "Open the workbook in Excel and save it (in LibreOffice, press Ctrl+Shift+F9 before saving)"
        )
    return f'"{cell}" is a spreadsheet error. Correct the formula, or empty the cell if the value is unknown'
