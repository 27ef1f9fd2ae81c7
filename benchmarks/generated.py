"""Long-tailed ratings of any size and shape, with clustered preferences."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

CACHE_DIRECTORY = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
CLUSTER_COUNT = 8
TITLE_WORDS = 4
VOCABULARY_SIZE = 50_000


@dataclass(frozen=True)
class Shape:
    rows: int
    users: int
    items: int
    skew: float = 1.0

    def write_files(self) -> dict[str, str]:
        """Write the CSV files unless they are cached, and return them as a `dataset` setting."""
        directory = CACHE_DIRECTORY / "-".join(map(str, vars(self).values()))
        generators = {
            "path": self._generate_ratings,
            "users": self._generate_users,
            "items": self._generate_items,
        }
        if not directory.exists():
            staging_directory = directory.with_name("draft")
            staging_directory.mkdir(parents=True, exist_ok=True)
            for name, generate_table in generators.items():
                csv.write_csv(
                    generate_table(np.random.default_rng(0)), staging_directory / f"{name}.csv"
                )
            staging_directory.rename(directory)
        return {name: str(directory / f"{name}.csv") for name in generators}

    def _generate_ratings(self, rng: np.random.Generator) -> pa.Table:
        """Generate distinct pairs, sorted by user as MovieLens is, with half stars and times."""
        rows, users, items = self.rows, self.users, self.items
        activity = rng.lognormal(0, self.skew, users)
        cumulative_popularity = np.cumsum((np.arange(items) + 30.0) ** -self.skew)
        pairs = np.empty(0, np.int64)
        while len(pairs) < rows:
            row_counts = rng.multinomial(rows // 2, activity / activity.sum())
            user = np.repeat(np.arange(users), row_counts)
            item = np.searchsorted(
                cumulative_popularity, rng.random(len(user)) * cumulative_popularity[-1]
            )
            cluster_item = item - item % CLUSTER_COUNT + user % CLUSTER_COUNT
            item = np.where(rng.random(len(user)) < 0.5, item, cluster_item)
            pairs = np.sort(np.concatenate([pairs, user * items + item % items]))
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        user, item = np.divmod(pairs[rng.permutation(len(pairs)) < rows], items)
        stars = 3.3 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item]
        stars += 0.6 * (user % CLUSTER_COUNT == item % CLUSTER_COUNT) + rng.normal(0, 0.7, rows)
        columns = {
            "userId": user + 1,
            "movieId": item + 1,
            "rating": (np.rint(2 * stars) / 2).clip(0.5, 5),
            "timestamp": rng.integers(800_000_000, 1_600_000_000, rows),
        }
        return pa.table(columns)

    def _generate_users(self, rng: np.random.Generator) -> pa.Table:
        user = np.arange(self.users)
        age = rng.integers(15, 80, self.users)
        return pa.table(
            {"userId": user + 1, "age": age, "club": _format_labels("club", user % CLUSTER_COUNT)}
        )

    def _generate_items(self, rng: np.random.Generator) -> pa.Table:
        item = np.arange(self.items)
        words = (VOCABULARY_SIZE ** rng.random((TITLE_WORDS, self.items))).astype(int)
        genres = item % CLUSTER_COUNT, CLUSTER_COUNT + rng.integers(12, size=self.items)
        columns = {
            "movieId": item + 1,
            "title": pc.binary_join_element_wise(*(_format_labels("word", w) for w in words), " "),
            "genres": pc.binary_join_element_wise(
                *(_format_labels("genre", g) for g in genres), "|"
            ),
            "year": rng.integers(1950, 2025, self.items),
        }
        return pa.table(columns)


def _format_labels(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


# Each shape at two sizes. Either users or items grow with the rows, so the work grows tenfold.
SHAPES = {
    "wide 1M": Shape(1_000_000, 10_000, 100_000),
    "wide 10M": Shape(10_000_000, 10_000, 1_000_000),
    "tall 1M": Shape(1_000_000, 100_000, 10_000),
    "tall 10M": Shape(10_000_000, 1_000_000, 10_000),
    "skewed 2.5M": Shape(2_500_000, 16_200, 59_000, skew=1.5),
    "skewed 25M": Shape(25_000_000, 162_000, 59_000, skew=1.5),
}
