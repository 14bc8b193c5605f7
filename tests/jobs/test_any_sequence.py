"""After any sequence of events, the PACS holds what a fresh node would say of what stands."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings, strategies
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pydicom import uid

from dicom_worker.errors import OutageError
from dicom_worker.store import erasure, patients
from dicom_worker.store.commands import Images
from dicom_worker.store.identity import Person
from dicom_worker.store.tables import Instance, Rival, Scan, Study
from tests.support import reports, samples
from tests.support.bench import Bench, cut_short, recoded

# Ann has two ids until they are merged. Bo has one of them, and another birth date.
PEOPLE = {
    "ann": {"PatientID": "A", "PatientName": "Berg^Ann", "PatientBirthDate": "19600101"},
    "alias": {"PatientID": "T", "PatientName": "Doe^Jane", "PatientBirthDate": "19600101"},
    "bo": {"PatientID": "A", "PatientName": "Other^Bo", "PatientBirthDate": "19990101"},
}
CUPS_UM = (500, 700, 900, 1100, 1400)


@dataclass(frozen=True)
class Filing:
    person: str
    year: int
    side: str


@dataclass
class Image:
    cup_um: int
    filings: list[Filing] = field(default_factory=list)
    """Every way in which it has come."""
    standing: Filing | None = None
    is_withdrawn: bool = False

    @property
    def uid(self):
        return f"2.25.{self.cup_um}"

    def as_sent(self, filing, **attributes):
        study = samples.study(
            **PEOPLE[filing.person],
            StudyInstanceUID=f"2.25.{filing.year}",
            StudyDate=f"{filing.year}0101",
            StudyTime="12",
            **attributes,
        )
        uids = {"SOPInstanceUID": self.uid, "SeriesInstanceUID": f"{self.uid}.1"}
        return samples.eye(study, filing.side, self.cup_um, **uids)


filings = strategies.builds(
    Filing,
    strategies.sampled_from([*PEOPLE]),
    strategies.sampled_from([2024, 2026]),
    strategies.sampled_from("RL"),
)
choices = strategies.integers(0, 59)


class Node(RuleBasedStateMachine):
    def __init__(self, analyzer, url):
        super().__init__()
        self.folder, self.analyzer = tempfile.TemporaryDirectory(), analyzer
        self.bench = Bench(Path(self.folder.name) / "node", analyzer, url)
        self.images = [Image(cup_um) for cup_um in CUPS_UM]
        self.is_merged, self.has_strict_results, self.ever_filed = False, False, set()

    def who(self, person):
        return "ann" if self.is_merged and person == "alias" else person

    def pick(self, choice):
        standing = [image for image in self.images if image.standing]
        return standing[choice % len(standing)]

    def has_images(self):
        return any(image.standing for image in self.images)

    def has_record(self, person):
        return any(self.who(f.person) == person for image in self.images for f in image.filings)

    def compose(self):
        """Commands act on what has been filed, but reports may still be waiting."""
        self.bench.work((Rival, Scan, Study))

    def studies_holding(self, image):
        holds = (Instance.sop_instance_uid == image.uid) & Instance.replaced_at.is_(None)
        return [Study.scans.any(Scan.copies.any(holds))]

    def record(self, person):
        about = Person.of(PEOPLE[person])
        with self.bench.database.read() as session:
            return patients.theirs(about, patients.studies_with_id(session, about.id))

    def arrive(self, image, filing, dataset):
        self.bench.receive(dataset)
        self.ever_filed.add((image.uid, filing.person))
        if filing not in image.filings:
            before = image.standing
            if not before or self.who(before.person) != self.who(filing.person):
                image.is_withdrawn = False
            image.filings.append(filing)
            image.standing = filing

    @initialize(first=strategies.lists(filings, min_size=3, max_size=3))
    def start(self, first):
        for number, filing in enumerate(first):
            self.send(number, filing)
        self.bench.work()

    @rule(number=strategies.integers(0, len(CUPS_UM) - 1), filing=filings)
    def send(self, number, filing):
        image = self.images[number]
        self.arrive(image, filing, image.as_sent(filing))

    @precondition(has_images)
    @rule(choice=choices, to=filings, what=strategies.sampled_from(["person", "year", "side"]))
    def correct(self, choice, to, what):
        image = self.pick(choice)
        filing = replace(image.standing, **{what: getattr(to, what)})
        self.arrive(image, filing, image.as_sent(filing))

    @precondition(has_images)
    @rule(choice=choices, how=strategies.sampled_from(["same", "implicit", "rle", "issuer", "cut"]))
    def resend(self, choice, how):
        image = self.pick(choice)
        filing = image.filings[choice % len(image.filings)]
        dataset = image.as_sent(filing, IssuerOfPatientID="CLINIC" if how == "issuer" else "")
        spoil = {
            "implicit": recoded,
            "rle": lambda each: recoded(each, uid.RLELossless),
            "cut": cut_short,
        }
        self.arrive(image, filing, spoil.get(how, lambda each: each)(dataset))

    @rule()
    def work(self):
        self.bench.work()

    @precondition(has_images)
    @rule(choice=choices)
    def lose_a_file(self, choice):
        self.compose()
        image = self.pick(choice)
        self.bench.file_of(image.as_sent(image.standing)).unlink(missing_ok=True)

    @precondition(has_images)
    @rule(choice=choices)
    def withdraw_or_restore(self, choice):
        self.compose()
        image, commands = self.pick(choice), self.bench.commands
        command = commands.restore if image.is_withdrawn else commands.withdraw
        command(self.studies_holding(image), Images(uids=[image.uid]))
        image.is_withdrawn = not image.is_withdrawn

    @precondition(lambda self: self.has_record("alias") and self.has_record("ann"))
    @rule()
    def merge(self):
        self.compose()
        self.bench.commands.merge([study.id for study in self.record("alias")], "A", None)
        self.is_merged = True

    @rule(agrees=strategies.booleans())
    def review(self, agrees):
        self.compose()
        if self.bench.ask("SELECT 1 FROM eye_results WHERE flag IS NOT NULL"):
            self.bench.review(agrees=agrees, status="measured")

    @rule(strictly=strategies.booleans())
    def reprocess(self, strictly):
        """Without `--send`, and perhaps so strictly that a result would show if it went out."""
        self.compose()
        self.bench.restart(**{"oct_cdr_threshold": 0.01} if strictly else {})
        self.bench.commands.reprocess([], send=False)
        self.compose()
        self.bench.restart()
        self.has_strict_results |= strictly

    @precondition(lambda self: not self.has_strict_results)
    @rule()
    def reprocess_and_send(self):
        self.bench.commands.reprocess([], send=True)

    @precondition(has_images)
    @rule(choice=choices)
    def erase(self, choice):
        self.compose()
        person, bench = self.who(self.pick(choice).standing.person), self.bench
        ids = [study.id for study in self.record(person)]
        found = erasure.Erasure(study_ids=ids, rival_ids=(), strays=())
        erasure.erase(bench.database, bench.files, found, "admin")
        for image in self.images:
            image.filings = [each for each in image.filings if self.who(each.person) != person]
            if image.standing not in image.filings:
                image.standing, image.is_withdrawn = None, False
        bench.pacs.received[:] = [r for r in bench.pacs.received if self.subject(r) != person]
        self.is_merged &= person != "ann"

    @rule(what=strategies.sampled_from(["pacs", "images"]))
    def outage(self, what):
        bench = self.bench
        if what == "pacs":
            bench.pacs.mood = "refusing"
            bench.work()
            bench.pacs.mood = "well"
            return
        away = bench.files.images.rename(bench.files.images.with_name("away"))
        with pytest.raises(OutageError):
            bench.receive(samples.eye(samples.study()))
        bench.work()
        away.rename(bench.files.images)

    def named(self, report):
        return next(k for k, each in PEOPLE.items() if each["PatientName"] == report.PatientName)

    def subject(self, report):
        return self.who(self.named(report))

    def last_words(self, bench):
        last = {(r.StudyInstanceUID, self.subject(r)): reports.said(r) for r in bench.reports()}
        return {key: said for key, said in last.items() if said != ("WITHDRAWN", {})}

    def check(self):
        bench = self.bench
        bench.commands.retry([])
        bench.work()
        standing = [each for each in self.images if each.standing and not each.is_withdrawn]
        with Bench(Path(self.folder.name) / "fresh", self.analyzer) as fresh:
            for image in standing:
                person = self.who(image.standing.person)
                fresh.receive(image.as_sent(replace(image.standing, person=person)))
            fresh.work()
            assert self.last_words(bench) == self.last_words(fresh)

        for report in bench.reports():
            own = {"ann": ("ann", "alias")}.get(self.named(report), [self.named(report)])
            for item in reports.walk(report):
                for source in item.get("ReferencedSOPSequence", []):
                    assert {
                        (source.ReferencedSOPInstanceUID, each) for each in own
                    } & self.ever_filed

        rows = bench.results()
        assert {row["status"] for row in rows} <= {"measured", "withdrawn"}
        assert not {row["report"] for row in rows} & {"pending", "undelivered", "failed"}
        assert sorted(
            (row["sop_instance_uid"], row["patient_name"], row["laterality"])
            for row in rows
            if row["status"] == "measured"
        ) == sorted(
            (each.uid, PEOPLE[self.who(each.standing.person)]["PatientName"], each.standing.side)
            for each in standing
        )
        assert not list(erasure.unclaimed_files(bench.database, bench.files))

    def teardown(self):
        with self.folder, self.bench:
            self.check()


@pytest.mark.parametrize("server", ["sqlite", "postgresql"])
@pytest.mark.slow
def test_after_any_sequence_the_record_is_right(server, analyzer, request):
    postgres = request.getfixturevalue("postgres") if server == "postgresql" else None
    run_state_machine_as_test(
        lambda: Node(analyzer, postgres and postgres.new_database()),
        settings=settings(
            max_examples=int(os.environ.get("SEQUENCES", "20")),
            stateful_step_count=20,
            phases=[Phase.generate],  # shrinking would take an hour
            suppress_health_check=list(HealthCheck),
        ),
    )
