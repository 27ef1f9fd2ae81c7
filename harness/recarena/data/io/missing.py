"""The spellings of a missing value. Columns of free text have the fewest."""

# Attributes: only the null markers of software. "NA" is a country code, and "None" a valid answer.
MISSING_ATTRIBUTES = ("", "NULL", "null", "NaN", "nan", "N/A", "n/a", "#N/A", "\\N")
# Ids, case-insensitive. Among ids that are words, these are missing only if unusually frequent.
MISSING_IDS = ("", "null", "nan", "n/a", "#n/a", "\\n", "na", "<na>", "none", "undefined", "-", "?")
# Numbers and times, case-insensitive.
MISSING_NUMBERS = (*MISSING_IDS, "nat")
