"""Find each column's role.

Options have priority, then column names, then position and content. An inference that could be
silently wrong is reported as an ambiguity instead.
"""

import re
from functools import cache

import numpy as np
import pandas as pd

from recarena.data.inference.ambiguities import AmbiguityCollector
from recarena.data.inference.context import iter_context_columns
from recarena.data.inference.events import infer_event_weights
from recarena.data.inference.id_columns import has_missing_ids
from recarena.data.inference.nested_columns import (
    POSSIBLE_LIST,
    describe_nested_columns,
    format_item_list_advice,
    refuse_nested_context,
    refuse_nested_roles,
    refuse_session_prefixes,
)
from recarena.data.inference.times import are_dates, are_numeric_times, guess_time_format
from recarena.data.io.column_names import (
    EVENT_NAMES,
    IGNORED_NAMES,
    NON_ID_NAMES,
    ROLE_PATTERNS,
    SESSION_PATTERNS,
    YES_NO_NAMES,
    is_row_number,
    match_columns,
)
from recarena.data.io.nested import FLATTEN_ADVICE, has_id_lists
from recarena.data.io.numbers import parse_if_numeric, to_numbers
from recarena.data.io.table import MAX_LISTED, Table, join_truncated, normalise_name
from recarena.data.options import ROLES
from recarena.data.spec import NO_COLUMN, DataSpec

ID_ROLES = ("user", "item")
OUTCOME_ROLES = ("rating", "count", "event", "value")  # a label excludes these
NONEMPTY_ROLES = ("label", "time", "event", "value")  # ratings and counts may all be missing
MAX_STARS = 10
MAX_SPACES_IN_ID = 3
MAX_FRACTION_OF_ONES = 0.4  # counts are mostly 1, and ratings are not
MAX_EVENT_TYPES = 30
MIN_MATRIX_ITEMS = 3
MIN_UNLABELLED_MATRIX_COLUMNS = 8
MAX_TOY_ROWS = 100  # in a larger table, a column with the range of star ratings is not the item

# Any of these values identifies an event column. Others, such as "sale" or "bag", could also be
# product categories.
EVENT_VALUES = re.compile(
    "(dis|un)?liked?|view(ed)?|pv|impression|click(ed)?|(addto)?cart|purchased?|buy|bought"
    "|skip(ped)?|return(ed)?|refund(ed)?|cancell?ed|(thumbs?)?(up|down)|positive|negative|good|bad"
)
# Id formats that imply a role: Amazon and IMDb ids, ISBNs, and prefixed ids such as user_12.
USER_ID_PATTERN = r"A[0-9A-Z]{11,27}|(?i:(u|user|customer)[-_]?\d+)"
ITEM_ID_PATTERN = r"B0[0-9A-Z]{8}|tt\d{7,8}|97[89]\d{10}|(?i:(i|item|movie|product|sku)[-_]?\d+)"


def find_roles(table: Table, spec: DataSpec, ambiguities: AmbiguityCollector) -> dict[str, int]:
    """Return the column index of each resolved role, and report the others to `ambiguities`."""
    finder = _RoleFinder(table, spec, ambiguities)
    finder.assign_by_name()
    finder.refuse_matrix()
    finder.refuse_matrix_without_ids()
    finder.assign_ids_by_position()
    refuse_nested_roles(table, spec, finder.roles)
    refuse_nested_context(table, [column for _, column in iter_context_columns(table, spec)])
    refuse_session_prefixes(table, finder.roles, finder.unassigned_columns)
    finder.report_item_lists()
    finder.assign_time_by_content()
    finder.assign_rating_or_count_by_content()
    finder.assign_event_by_content()
    finder.assign_session_by_name()
    return {role: finder.roles[role] for role in ROLES if role in finder.roles}


def is_binary(table: Table, column: int) -> bool:
    """Test for a column of 0 and 1, or of no and yes."""
    numbers = parse_if_numeric(table.sample(column))
    return numbers is not None and set(numbers) == {0, 1}


def _parse_sample_numbers(sample: pd.Series) -> np.ndarray:
    """Return the numbers in `sample`, or an empty array if it is not numeric."""
    values = parse_if_numeric(sample)
    return np.empty(0) if values is None or has_id_lists(sample) else values


def _find_absent_ids(table: Table, spec: DataSpec) -> set[str]:
    """Return the id roles that `spec.columns` declares to have no column."""
    absent = {role for role in ID_ROLES if getattr(spec.columns, role) == NO_COLUMN}
    if absent and spec.columns.label is None:
        raise table.build_error(
            f"only labelled rows can have no {' and no '.join(sorted(absent))}; name the label "
            f"with {spec.format_option('label', 'COLUMN')}"
        )
    return absent


class _RoleFinder:
    """Fills `roles`, from role to column index, as `find_roles` calls each method in turn."""

    def __init__(self, table: Table, spec: DataSpec, ambiguities: AmbiguityCollector) -> None:
        self.table = table
        self.spec = spec
        self.ambiguities = ambiguities
        self.sample = sample = table.sample
        # Cache a lambda: a cached method would form a reference cycle that retains the table.
        self.sample_numbers = cache(lambda column: _parse_sample_numbers(sample(column)))
        self.absent_roles = _find_absent_ids(table, spec)
        self.roles = {
            role: table.find_column(reference)
            for role, reference in spec.columns
            if reference is not None and role not in self.absent_roles
        }
        self.ignored_columns = {table.find_column(column) for column in spec.ignore}
        self.ignored_columns |= {column for _, column in iter_context_columns(table, spec)}
        self.ambiguous_columns: dict[str, list[int]] = {}  # by role; no other role may take these
        if len(set(self.roles.values())) < len(self.roles):
            raise table.build_error(f"one column cannot have two roles: {self.roles}")
        outcome_roles = [role for role in OUTCOME_ROLES if role in self.roles]
        if "label" in self.roles and outcome_roles:
            raise table.build_error(f"name a label or a {outcome_roles[0]} column, not both")
        for role in NONEMPTY_ROLES:
            if role in self.roles and not len(sample(self.roles[role])):
                raise table.build_error(
                    f"the {role} column, {table.format_column(self.roles[role])}, is empty; name "
                    "another column, or remove "
                    f"{spec.format_option(role, getattr(spec.columns, role))}"
                )
        for name, column in iter_context_columns(table, spec):
            if column in self.roles.values():
                raise table.build_error(f"{name!r} has a role, so it cannot be context too")

    @property
    def unassigned_columns(self) -> list[int]:
        """The columns that have no role yet."""
        assigned = self.ignored_columns.union(self.roles.values(), *self.ambiguous_columns.values())
        return [c for c in range(len(self.table.names)) if c not in assigned]

    @property
    def candidate_columns(self) -> list[int]:
        """The unassigned columns that hold data, and whose names are not in IGNORED_NAMES."""
        return [
            c
            for c in self.unassigned_columns
            if self._has_data(c) and not IGNORED_NAMES.fullmatch(self._get_normalised_name(c))
        ]

    def is_unresolved(self, role: str) -> bool:
        """Test whether `role` still needs a column: it is not assigned, ambiguous or excluded."""
        if "label" in self.roles and role in OUTCOME_ROLES:
            return False
        return role not in {*self.roles, *self.ambiguous_columns, *self.absent_roles}

    def assign_by_name(self) -> None:
        for role in filter(self.is_unresolved, ROLE_PATTERNS):
            matching_columns = self._match_unassigned(ROLE_PATTERNS[role])
            if role == "item" and [*map(self._get_normalised_name, matching_columns)] == ["asin"]:
                # Amazon keys its metadata and benchmarks by the product, and `asin` is a variant.
                matching_columns = self._match_unassigned(("parentasin",)) or matching_columns
            if role == "time":  # prefer the date to a separate time-of-day column
                nonempty_columns = [c for c in matching_columns if len(self.sample(c))]
                time_columns = [c for c in nonempty_columns if self._is_time(c)]
                matching_columns = time_columns or nonempty_columns
            if len(matching_columns) != 1 or self._is_name_confirmed(*matching_columns):
                self._assign_if_unique(role, matching_columns)

    def assign_session_by_name(self) -> None:
        """Assign the session column of an event log, if some rows have no user."""
        matching_columns = self._match_unassigned(SESSION_PATTERNS)
        is_event_log = self.is_unresolved("session") and self.roles.keys() >= {"user", "event"}
        if (
            is_event_log
            and len(matching_columns) == 1
            and has_missing_ids(self.table.columns[self.roles["user"]])
        ):
            self.roles["session"] = matching_columns[0]

    def refuse_matrix(self) -> None:
        """Raise an InputError if each user has one row, with only numbers or markers in it."""
        columns = self._list_data_columns()
        if "label" in self.roles:
            return
        if "item" in self.roles and self.roles["item"] not in columns[:1]:
            return
        if len(columns) <= MIN_MATRIX_ITEMS or not self.sample(columns[0]).is_unique:
            return
        if self.roles.keys() >= set(ID_ROLES) or not all(map(self._is_matrix_column, columns[1:])):
            return
        format_option = self.spec.format_option
        raise self.table.build_error(
            f"there are {len(columns) - 1:,} columns of values beside "
            f"{self.table.format_column(columns[0])}. If each column is an item, set "
            f"{format_option('layout', 'matrix')}; if the values are items, set "
            f"{format_option('layout', 'adjacency')}; if each row is one interaction, set "
            f"{self._format_column_options(ID_ROLES)}"
        )

    def refuse_matrix_without_ids(self) -> None:
        """Raise an InputError for a wide headerless table whose columns hold similar numbers."""
        columns = self.unassigned_columns
        if self.roles or any(self.table.names) or len(columns) < MIN_UNLABELLED_MATRIX_COLUMNS:
            return
        if not all(len(self.sample_numbers(column)) for column in columns):
            return
        other_values = np.concatenate([self.sample_numbers(column) for column in columns[2:]])
        if all(
            np.isin(self.sample_numbers(column), other_values).mean() > 0.8
            for column in columns[:2]
        ):
            format_option = self.spec.format_option
            raise self.table.build_error(
                f"there are {len(columns):,} columns of similar numbers. If each row is a user and "
                f"each column an item, set {format_option('layout', 'matrix')} and "
                f"{format_option('header', False)}; if each row is one interaction, set "
                f"{self._format_column_options(ID_ROLES)}"
            )

    def assign_ids_by_position(self) -> None:
        """Assign missing id roles to the first columns: by convention, the user and the item."""
        if self.is_unresolved("user") and "session" in self.roles:
            self.roles["user"] = self.roles.pop("session")
        missing_roles = list(filter(self.is_unresolved, ID_ROLES))
        if not missing_roles:
            return
        columns = self._list_data_columns()
        unassigned = self.unassigned_columns
        candidates = [c for c in columns if c in unassigned]
        if "label" in self.roles and self._has_no_ids(missing_roles, candidates):
            self.absent_roles.update(missing_roles)
            return
        if len(candidates) < len(missing_roles) and "label" not in self.roles:
            format_option = self.spec.format_option
            raise self.table.build_error(
                "columns of users and of items are needed, but the table has only "
                f"{self.table.format_columns(columns)}. If each line is a user and then that "
                f"user's items, set {format_option('layout', 'adjacency')}; otherwise name the "
                f"separator, as in {format_option('separator', ';')}"
            )
        assignment = dict(zip(missing_roles, candidates, strict=False))
        remaining_columns = candidates[len(missing_roles) :]
        are_ids_first = self._are_ids_first(missing_roles, candidates)
        if are_ids_first and not any(map(self._is_competing_id, remaining_columns)):
            self.roles |= assignment
            return
        nested = describe_nested_columns(self.table, candidates) if "item" in missing_roles else ""
        if nested:
            raise self.table.build_error(
                f"{nested}. If those are the interactions, {FLATTEN_ADVICE}; if each row is "
                f"already one interaction, set {self._format_column_options(missing_roles)}"
            )
        self._report_ambiguous_roles(
            missing_roles, [c for c in candidates if not self._is_time(c)] or candidates
        )
        for role, column in self.roles.items():
            if role in ID_ROLES and "label" not in self.roles and self.sample(column).is_unique:
                self.ambiguities.add(
                    f"or is this a table of {role} attributes, with one row for each {role}? Then "
                    "load the interactions, with "
                    f"{self.spec.format_option(f'{role}s', 'THIS_FILE')}"
                )
        self.ambiguous_columns |= {role: [column] for role, column in assignment.items()}

    def report_item_lists(self) -> None:
        """Report an inferred item column whose values look like lists of ids."""
        if self.spec.columns.item is not None or "item" not in self.roles:
            return
        column = self.roles["item"]
        if self.sample(column).str.contains(POSSIBLE_LIST).mean() > 0.3:
            advice = format_item_list_advice(self.table, self.spec, column)
            self.ambiguities.add(
                f"{self.table.format_column(column)} seems to hold lists of items. If so, "
                f"{advice}; if each value is one id, set "
                f"{self.spec.format_option('item', self.table.get_reference(column))}"
            )

    def assign_time_by_content(self) -> None:
        if self.is_unresolved("time"):
            self._assign_if_unique("time", [c for c in self.candidate_columns if self._is_time(c)])
        durations = [c for c in self.unassigned_columns if self._is_possible_duration(c)]
        if self.is_unresolved("time") and durations:
            column = durations[0]
            format_option = self.spec.format_option
            name = self.table.get_reference(column)
            self.ambiguous_columns["time"] = [column]
            self.ambiguities.add(
                f"{self._format_with_range(column)} holds no dates or Unix times. If it says when, "
                f"set {format_option('time', name)}; if it says how long, set "
                f"{format_option('count', name)} or {format_option('ignore', name)}"
            )

    def assign_rating_or_count_by_content(self) -> None:
        """Assign the only numeric column as the rating or count if clear, or report ambiguity."""
        if not (self.is_unresolved("rating") and self.is_unresolved("count")):
            return
        matching_columns = [
            c
            for c in self.candidate_columns
            if len(self.sample_numbers(c)) and not self._is_time(c)
        ]
        if len(matching_columns) == 1:
            column = matching_columns[0]
            if self.spec.scale or (not self.table.names[column] and self._has_star_ratings(column)):
                self.roles["rating"] = column
                return
            if (self.sample_numbers(column) == 1).all() and self._compute_range(column) == (1, 1):
                self.roles["count"] = column
                return
        if matching_columns:
            self._report_ambiguous_numbers(matching_columns)

    def assign_event_by_content(self) -> None:
        """Assign the event column, so that a dislike or a return is not read as a positive."""
        event_option = self.spec.events or self.spec.target
        if self.is_unresolved("event") and (event_option or self.is_unresolved("rating")):
            self._assign_if_unique(
                "event", [c for c in self.unassigned_columns if self._has_events(c)]
            )
        if self.is_unresolved("event") and event_option:
            self.ambiguities.add(
                f"say which column has the events, with {self._format_column_options(['event'])}"
            )

    def _match_unassigned(self, patterns: tuple[str, ...]) -> list[int]:
        """Return the unassigned columns whose names match the first of `patterns` to match any."""
        return match_columns({c: self.table.names[c] for c in self.unassigned_columns}, patterns)

    def _are_ids_first(self, roles: list[str], columns: list[int]) -> bool:
        """Test whether the first `columns` have the position and content of the id `roles`."""
        assignment = dict(zip(roles, columns, strict=False))
        is_only_column = len(roles) == len(columns) == 1
        if len(assignment) < len(roles):
            return False
        leading_columns = set(self._list_data_columns()[:2])
        if not is_only_column and not set(assignment.values()) <= leading_columns:
            return False
        return all(self._is_plausible_id(column, role) for role, column in assignment.items())

    def _has_no_ids(self, roles: list[str], columns: list[int]) -> bool:
        """Test whether none of a labelled table's `columns` could have one of the id `roles`."""
        candidates = [
            c
            for c in columns
            if not are_dates(self.sample(c)) and not (self.sample_numbers(c) % 1).any()
        ]
        if not candidates:
            return True
        has_id_name = any(re.fullmatch(".+id", self._get_normalised_name(c)) for c in candidates)
        if len(roles) < len(ID_ROLES) or has_id_name:
            return False
        return columns[:2] != candidates[:2] or not self._are_ids_first(roles, columns)

    def _assign_if_unique(self, role: str, matching_columns: list[int]) -> None:
        """Assign `role` to the only matching column, or report an ambiguity among several."""
        if len(matching_columns) == 1:
            self.roles[role] = matching_columns[0]
        elif matching_columns:
            self.ambiguous_columns[role] = matching_columns
            self._report_ambiguous_roles([role], matching_columns)

    def _report_ambiguous_roles(self, roles: list[str], columns: list[int]) -> None:
        hint = ""
        if "label" in self.roles and set(roles) <= set(ID_ROLES):
            hint = f". If the rows have no {' or no '.join(roles)}, give {NO_COLUMN} as its COLUMN"
        self.ambiguities.add(
            f"cannot tell which column is the {' and which the '.join(roles)}, among "
            f"{self.table.format_columns(columns)}; say which with "
            f"{self._format_column_options(roles)}{hint}"
        )

    def _report_ambiguous_numbers(self, columns: list[int]) -> None:
        format_option = self.spec.format_option
        references = [*map(self.table.get_reference, columns)]
        reference = references[0] if len(references) == 1 else "COLUMN"
        ignored = references if 1 < len(references) <= MAX_LISTED else reference
        ranges = join_truncated(map(self._format_with_range, columns), total_count=len(columns))
        message = (
            f"{ranges} may be ratings, counts or something else; say which with "
            f"{format_option('rating', reference)}, {format_option('count', reference)} or "
            f"{format_option('ignore', ignored)}"
        )
        binary_column = next((c for c in columns if is_binary(self.table, c)), None)
        if binary_column is not None:
            message += (
                f". To predict {self.table.format_column(binary_column)} as a click or not, set "
                f"{format_option('label', self.table.get_reference(binary_column))}"
            )
        self.ambiguities.add(message)

    def _format_column_options(self, roles: tuple[str, ...] | list[str]) -> str:
        # Show a placeholder, because a real column name would read as a recommendation.
        return " and ".join(self.spec.format_option(role, "COLUMN") for role in roles)

    def _is_name_confirmed(self, column: int) -> bool:
        """Test whether a column's content confirms the role that its ambiguous name suggests."""
        name = self._get_normalised_name(column)
        if name == "weight":  # matched as a count, but small values could equally be ratings
            return not self._has_star_ratings(column)
        if name in ("rate", "grade", "vote"):  # a rate may be a price
            return self._has_star_ratings(column)
        if name == "title":  # it may be the title of a review, not of an item
            return not any(
                self._is_competing_id(index) for index in self.unassigned_columns if index < column
            )
        if YES_NO_NAMES.fullmatch(name):
            is_numeric = len(self.sample_numbers(column)) > 0
            return is_numeric and set(self._compute_range(column)) <= {-1, 0, 1}
        return not self._is_possible_duration(column)

    def _is_plausible_id(self, column: int, role: str) -> bool:
        """Test that a column in the position of `role` is not dates, ratings or the other id."""
        sample = self.sample(column)
        if are_dates(sample) or NON_ID_NAMES.fullmatch(self._get_normalised_name(column)):
            return False
        other_id_pattern = ITEM_ID_PATTERN if role == "user" else USER_ID_PATTERN
        if sample.str.fullmatch(other_id_pattern).mean() > 0.5:
            return False
        is_large_item_column = role == "item" and len(self.table) > MAX_TOY_ROWS
        return not (
            self._has_star_ratings(column)
            and (is_large_item_column or sample.str.contains("[.,]5").any())
        )

    def _is_competing_id(self, column: int) -> bool:
        """Test whether a column could also be an id, which makes the first columns ambiguous.

        Numeric and event columns count only if their name ends in "id": they are checked later.
        """
        sample = self.sample(column)
        if self._get_normalised_name(column).endswith("id"):
            return True
        if len(self.sample_numbers(column)) or self._is_time(column) or self._has_events(column):
            return False
        return bool(sample.nunique() > 1 and sample.str.count(" ").mean() < MAX_SPACES_IN_ID)

    def _is_matrix_column(self, column: int) -> bool:
        """Test whether a column could be one item of a matrix: small numbers, or one marker."""
        numbers = self.sample_numbers(column)
        if len(numbers):
            return bool(numbers.max() < 1e6)  # larger numbers are times or ids
        return self.sample(column).nunique() == 1 < len(self.table)

    def _is_possible_duration(self, column: int) -> bool:
        """Test for a numeric column with a name such as "time" that holds no timestamps."""
        name = self._get_normalised_name(column)
        if self.spec.time_format or not re.fullmatch("(?!unix|date).*time", name):
            return False
        if not match_columns({column: name}, ROLE_PATTERNS["time"]) or self._is_time(column):
            return False
        return guess_time_format(self.sample(column)) not in (None, "excel")

    def _has_events(self, column: int) -> bool:
        """Test for a few text values that are events by `spec.events` or by a standard name."""
        sample = self.sample(column)
        if not 0 < sample.nunique() <= MAX_EVENT_TYPES or len(self.sample_numbers(column)):
            return False
        values = {
            normalise_name(value) or value
            for value in self.table.get_distinct_values(column).to_pylist()
        }
        values.discard("")
        if values & set(map(normalise_name, self.spec.events or ())):
            return True
        has_event_name = EVENT_NAMES.fullmatch(self._get_normalised_name(column))
        return len(values) > 1 and bool(
            has_event_name
            or any(map(EVENT_VALUES.fullmatch, values))
            or infer_event_weights(values)
        )

    def _has_star_ratings(self, column: int) -> bool:
        """Test for integer or half-star ratings."""
        values = self.sample_numbers(column)
        if (
            not len(values)
            or (values * 2 % 1).any()
            or (values == 1).mean() >= MAX_FRACTION_OF_ONES
        ):
            return False
        if values.max() > MAX_STARS:  # the sample suffices, so skip the scan of the entire column
            return False
        low, high = self._compute_range(column)
        return low >= 0 and 1 < high <= MAX_STARS

    def _is_time(self, column: int) -> bool:
        return are_dates(self.sample(column)) or are_numeric_times(self.sample(column))

    def _has_data(self, column: int) -> bool:
        """Test whether `column` has a non-empty value and is not a row number."""
        return len(self.sample(column)) > 0 and not is_row_number(self.table, column)

    def _list_data_columns(self) -> list[int]:
        columns = range(len(self.table.names))
        return [c for c in columns if c not in self.ignored_columns and self._has_data(c)]

    def _compute_range(self, column: int) -> tuple[float, float]:
        """Return the lowest and highest number in the whole column, not only in its sample."""
        values = to_numbers(self.table.get_distinct_values(column))
        values = np.append(values[np.isfinite(values)], self.sample_numbers(column))
        return values.min(), values.max()

    def _format_with_range(self, column: int) -> str:
        low, high = self._compute_range(column)
        return f"{self.table.format_column(column)} ({low:.10g} to {high:.10g})"

    def _get_normalised_name(self, column: int) -> str:
        return normalise_name(self.table.names[column])
