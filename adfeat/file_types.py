"""File name suffixes of the tables and media that are read."""

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
SPSS_SUFFIXES = {".sav", ".zsav"}
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | SPSS_SUFFIXES | {".csv", ".tsv", ".txt"}
STILL_SUFFIXES = {
    *(".jpg", ".jpeg", ".png", ".apng", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".avif", ".heic", ".heif", ".hif"),
}
MEDIA_SUFFIXES = STILL_SUFFIXES | {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mxf", ".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".m2ts", ".mts", ".m2t"),
    *(".wmv", ".asf", ".avi", ".webm", ".mkv", ".flv", ".ogv", ".dv"),
    *(".wav", ".mp3", ".m4a", ".aac", ".flac", ".ogg", ".opus", ".wma", ".aif", ".aiff"),
}
