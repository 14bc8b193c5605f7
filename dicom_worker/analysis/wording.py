"""Measurements in the words that the summary page and the web page both show."""

from collections.abc import Iterator

from dicom_worker.analysis.records import Kind, Result, headline_ratio

_NUMBERS = {
    "horizontal_cdr": ("Horizontal CDR", "{:.2f}"),
    "area_cdr": ("Area CDR", "{:.2f}"),
    "cdr_at_rpe_level": ("CDR at the RPE ends", "{:.2f}"),
    "vertical_cdr_at_rpe_level": ("Vertical CDR at the RPE ends", "{:.2f}"),
    "disc_diameter_um": ("Between the RPE ends", "{:.0f} µm"),
    "disc_area_mm2": ("Disc area", "{:.2f} mm²"),
    "rim_area_mm2": ("Rim area", "{:.2f} mm²"),
    "cup_volume_mm3": ("Cup volume", "{:.3f} mm³"),
    "bmo_mrw_um": ("BMO minimum rim width", "{:.0f} µm"),
    "ddls_stage": ("DDLS stage", "{:.0f}"),
    "quality_score": ("Image quality", "{:.0f} / 100"),
}


def figures(result: Result) -> Iterator[tuple[str, str]]:
    """The CDR first."""
    found = result.measurements
    name = "CDR in this B-scan" if "cdr" in found else "Vertical CDR"
    yield (
        name + (" at 150 µm" if result.kind is Kind.OCT else ""),
        f"{found[headline_ratio(found)]:.2f}",
    )
    if "vertical_cdr_low" in found:
        yield "90% interval", f"{found['vertical_cdr_low']:.2f} to {found['vertical_cdr_high']:.2f}"
    yield from (
        (name, form.format(found[key])) for key, (name, form) in _NUMBERS.items() if key in found
    )
    if "narrowest_rim_ratio" in found:
        yield (
            "Narrowest rim",
            f"{found['narrowest_rim_ratio']:.2f} at {found['narrowest_rim_clock_hour']} o'clock",
        )
        yield "Notch", f"at {found['notch_clock_hour']} o'clock" if found["notch"] else "none seen"
    if "isnt_rule_holds" in found:
        yield "ISNT rule", "holds" if found["isnt_rule_holds"] else "does not hold"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."
