"""The side tables of MovieLens and Book-Crossing, typed and cleaned of impossible values."""

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from recarena.data.dataset import Kind

GENRES_100K = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
)  # fmt: skip
OCCUPATIONS_1M = (
    "other", "academic/educator", "artist", "clerical/admin", "college/grad student",
    "customer service", "doctor/health care", "executive/managerial", "farmer", "homemaker",
    "K-12 student", "lawyer", "programmer", "retired", "sales/marketing", "scientist",
    "self-employed", "technician/engineer", "tradesman/craftsman", "unemployed", "writer",
)  # fmt: skip
# MovieLens 1M records ages only in these bands, so every data set uses them.
AGE_BANDS = {
    0: "under 18",
    18: "18-24",
    25: "25-34",
    35: "35-44",
    45: "45-49",
    50: "50-55",
    56: "56+",
}
VALID_AGES = (5, 100)
VALID_BOOK_YEARS = (1450, 2006)  # the 2004 crawl lists some forthcoming books

ATTRIBUTE_KINDS: Mapping[str, Kind] = {"title": "text", "year": "numeric", "genres": "multi"}

type Cells = Mapping[str, pd.Series]  # text by the column's name


@dataclass(frozen=True)
class TableSchema:
    columns: tuple[str, ...]  # the id comes first
    clean: Callable[[Cells], Cells]
    file_name: str | None = None  # identifies a file that has no header


def _clean_movies(cells: Cells) -> Cells:
    year = cells["title"].str.extract(r"\((\d{4})(?:[-\u2013]\d*)?\)[^(]*$", expand=False)
    genre_strings = cells["genres"].replace("(no genres listed)", "")
    return {
        "title": cells["title"],
        "year": pd.to_numeric(year).astype(float),
        "genres": pd.Series(
            [text.split("|") if text else [] for text in genre_strings], dtype=object
        ),
    }


def _clean_movies_100k(cells: Cells) -> Cells:
    names = np.array(GENRES_100K[1:])
    flags = np.column_stack([cells[genre] == "1" for genre in names])
    genres = pd.Series(["|".join(names[row]) for row in flags])
    return _clean_movies({"title": cells["title"].replace("unknown", ""), "genres": genres})


def _clean_users_100k(cells: Cells) -> Cells:
    return {
        "age": _to_age_bands(cells["age"]),
        "sex": cells["sex"],
        "occupation": cells["occupation"],
    }


def _clean_users_1m(cells: Cells) -> Cells:
    return {
        "age": cells["age"].map({str(age or 1): band for age, band in AGE_BANDS.items()}),
        "sex": cells["sex"],
        "occupation": cells["occupation"].map(
            {str(n): job for n, job in enumerate(OCCUPATIONS_1M)}
        ),
    }


def _clean_books(cells: Cells, years: tuple[int, int] = VALID_BOOK_YEARS) -> Cells:
    title, author, year, publisher = list(cells.values())[1:]
    # In a few rows of Kaggle's edition the values are shifted left, so `year` holds a name.
    is_aligned = year.str.fullmatch(r"[\d.]*")
    author = _unescape_html(author).str.title()  # an author's capitalisation varies between rows
    return {
        "title": _unescape_html(title),
        "author": author.where(is_aligned & ~author.str.match(r"Not Applicable|Unknown$|N/A$")),
        "year": _parse_in_range(year, years),
        "publisher": _unescape_html(publisher).where(is_aligned),
    }


def _clean_book_crossing_users(cells: Cells) -> Cells:
    cleaned = {"age": _to_age_bands(cells["age"])}
    if "location" in cells:
        codes, locations = pd.factorize(cells["location"])
        countries = pd.Series(
            [location.rpartition(",")[2].strip(' ."\\') for location in locations.tolist()]
        )
        is_name = (countries.str.len() > 1) & ~countries.str.contains("[0-9/?*]")
        cleaned["country"] = countries.where(is_name).take(codes).reset_index(drop=True)
    return cleaned


def _parse_in_range(text: pd.Series, valid_range: tuple[int, int]) -> pd.Series:
    """Parse numbers, with NaN for those that are unreadable or outside `valid_range`."""
    codes, values = pd.factorize(text)
    numbers = pd.Series(pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan))
    return pd.Series(numbers.where(numbers.between(*valid_range)).to_numpy()[codes])


def _to_age_bands(text: pd.Series) -> pd.Series:
    ages = _parse_in_range(text, VALID_AGES)
    return pd.cut(ages, [*AGE_BANDS, np.inf], right=False, labels=list(AGE_BANDS.values()))


def _unescape_html(text: pd.Series) -> pd.Series:
    escaped = text.str.contains("&", regex=False)
    return text.mask(escaped, text[escaped].map(html.unescape))


TABLE_SCHEMAS = (
    TableSchema(
        ("id", "title", "date", "video", "url", *GENRES_100K), _clean_movies_100k, "u.item"
    ),
    TableSchema(("id", "age", "sex", "occupation", "zip"), _clean_users_100k, "u.user"),
    TableSchema(("id", "title", "genres"), _clean_movies, "movies.dat"),
    TableSchema(("id", "sex", "age", "occupation", "zip"), _clean_users_1m, "users.dat"),
    TableSchema(("movieid", "title", "genres"), _clean_movies),
    TableSchema(
        ("isbn", "book-title", "book-author", "year-of-publication", "publisher"), _clean_books
    ),
    # Kaggle's header is generic, so it may belong to other data with newer books.
    TableSchema(
        ("isbn", "title", "author", "year", "publisher"), partial(_clean_books, years=(1450, 2100))
    ),
    TableSchema(("user-id", "location", "age"), _clean_book_crossing_users),
    TableSchema(("user-id", "age"), _clean_book_crossing_users),
)
