"""Who is the same patient, and which copy of an image stands. These rules need no database."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol, Self, TypeVar

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.text import display_name, searchable

Attributes = Mapping[str, str]
ISSUER, BIRTH_DATE = "IssuerOfPatientID", "PatientBirthDate"
WHO = ("PatientID", ISSUER, "PatientName", BIRTH_DATE)
_PLACEHOLDER_ID = re.compile(
    r"[\W_0]*|x+|9{3,}|(unknown|unk|anon|anonymous|anonymi[sz]ed|none|null|n/?a|no[ _-]?id|test|"
    r"demo|temp|default|patient|emergency)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Person:
    id: str
    issuer: str
    name: str
    """In one spelling: case, accents and empty components do not tell people apart."""
    birth_date: str

    @classmethod
    def of(cls, attributes: Attributes) -> Self:
        patient_id, issuer, name, birth_date = (attributes.get(keyword, "") for keyword in WHO)
        return cls(patient_id, issuer, searchable(display_name(name)), birth_date)

    @property
    def has_real_id(self) -> bool:
        """A blank or placeholder id links no studies."""
        return not _PLACEHOLDER_ID.fullmatch(self.id)

    def contradicts(self, other: Self) -> bool:
        if not self.has_real_id:
            return (self.id, self.name, self.birth_date) != (other.id, other.name, other.birth_date)
        return (
            self.id != other.id
            or _differ(self.issuer, other.issuer)
            or _differ(self.birth_date, other.birth_date)
        )

    def matches(self, other: Self) -> bool:
        """What one of the two leaves out, the rest must make up for."""
        if self.contradicts(other):
            return False
        if self.issuer != other.issuer:
            return (self.name, self.birth_date) == (other.name, other.birth_date)
        return self.birth_date == other.birth_date or not _differ(self.name, other.name)

    def may_be_corrected_to(self, other: Self) -> bool:
        """A copy of one image is more likely the same person's, so its name may change too."""
        has_same_birth = bool(self.birth_date) and self.birth_date == other.birth_date
        is_kept = has_same_birth or not _differ(self.name, other.name) or self.matches(other)
        return is_kept and not self.contradicts(other)

    def among(self, people: Collection[Self]) -> set[Self]:
        """Those who are this person. One who could be either of two people is neither."""

        def is_ambiguous(one: Self) -> bool:
            matching = [each for each in (self, *people) if one.matches(each)]
            return _differ(*(each.issuer for each in matching)) or _differ(
                *(each.birth_date for each in matching)
            )

        return {
            other
            for other in set(people)
            if self.matches(other)
            and (
                (self.issuer, self.birth_date) == (other.issuer, other.birth_date)
                or not (is_ambiguous(self) or is_ambiguous(other))
            )
        }


def _differ(*values: str) -> bool:
    return len(set(values) - {""}) > 1


def stated(attributes: Attributes) -> dict[str, str]:
    return {keyword: value for keyword, value in attributes.items() if value}


class Copy(Protocol):
    @property
    def sha256(self) -> str: ...
    @property
    def series_uid(self) -> str: ...
    @property
    def attributes(self) -> Attributes: ...
    @property
    def likeness(self) -> Likeness | None:
        """None where its pixels could not be read."""


class KnownCopy(Copy, Protocol):
    @property
    def is_replaced(self) -> bool: ...
    @property
    def was_readable(self) -> bool: ...


class Verdict(Enum):
    ANOTHER_IMAGE = auto()
    SAME = auto()
    """It says what the copy that stands says, and replaces it only if that is damaged or gone."""
    CORRECTION = auto()
    OUTDATED = auto()
    DAMAGED = auto()
    STRIPPED = auto()
    """It has lost the patient's id or the side, which is no correction."""


Known = TypeVar("Known", bound=KnownCopy)


def judge(new: Copy, known: Sequence[Known]) -> tuple[Verdict, Known | None]:
    """What a copy is, given the earlier ones with its UID, and the one that it is set against."""
    copies = _of_same_image(new, known)
    if not copies:
        return Verdict.ANOTHER_IMAGE, None
    standing = next((each for each in reversed(copies) if not each.is_replaced), None)
    if new.likeness is None and (standing is None or standing.was_readable):
        return Verdict.DAMAGED, standing or copies[-1]
    alike = [each for each in copies if _say_the_same(new, each)]
    if standing in alike:
        issuers = {"", *(each.attributes.get(ISSUER) for each in alike)}
        is_news = new.attributes.get(ISSUER, "") not in issuers
        return Verdict.CORRECTION if is_news else Verdict.SAME, standing
    if alike:
        return Verdict.OUTDATED, alike[-1]
    if standing is None:
        return Verdict.ANOTHER_IMAGE, None
    return Verdict.STRIPPED if _says_less(new, standing) else Verdict.CORRECTION, standing


def _of_same_image(new: Copy, known: Sequence[Known]) -> list[Known]:
    """By their pixels. Where those cannot be compared, the UID is trusted within one patient, and
    for an unreadable copy within its series too."""
    by_pixels = [
        each
        for each in known
        if each.sha256 == new.sha256
        or (new.likeness and each.likeness and new.likeness.has_pixels_of(each.likeness))
    ]
    if new.likeness:
        doubtful = (each for each in known if not (each.likeness or each.is_replaced))
        return by_pixels or [each for each in doubtful if _may_be_one_patient(new, each)]
    return by_pixels or [
        each
        for each in known
        if _may_be_one_patient(new, each) or (each.likeness and each.series_uid == new.series_uid)
    ]


def _may_be_one_patient(one: Copy, other: Copy) -> bool:
    is_unparsed = not (one.attributes and other.attributes)
    return is_unparsed or not Person.of(one.attributes).contradicts(Person.of(other.attributes))


def _says_less(new: Copy, standing: Copy) -> bool:
    had, has = (
        (Person.of(each.attributes).has_real_id, bool(each.likeness and each.likeness.side))
        for each in (standing, new)
    )
    return any(before and not after for before, after in zip(had, has, strict=True))


def have_same_layout(one: Copy, other: Copy) -> bool:
    if one.likeness and other.likeness:
        return one.likeness.has_layout_of(other.likeness)
    return one.likeness is other.likeness


def _say_the_same(one: Copy, other: Copy) -> bool:
    """Archives fill the issuer in on whatever they forward, old copies too."""
    first, second = ({**each.attributes, ISSUER: ""} for each in (one, other))
    return first == second and have_same_layout(one, other)
