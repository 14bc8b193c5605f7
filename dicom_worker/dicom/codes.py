"""The coded concepts of the report. No validator checks these, so tests pin them."""

from pydicom.sr.coding import Code

from dicom_worker.analysis.records import Direction, Flag, Laterality
from dicom_worker.analysis.study import Headline

LOCAL_SCHEME = "99DICOMWORKER"


def _local(value: str, meaning: str) -> Code:
    return Code(value, LOCAL_SCHEME, meaning)


RATIO = Code("{ratio}", "UCUM", "ratio")
_UM = Code("um", "UCUM", "um")
_MM = Code("mm", "UCUM", "mm")
_MM2 = Code("mm2", "UCUM", "mm2")
_MM3 = Code("mm3", "UCUM", "mm3")
_COUNT = Code("1", "UCUM", "no units")
_SCORE = Code("{0:100}", "UCUM", "range:0:100")

# CID 4281, Optic Disc Key Measurements
_VERTICAL_CDR = Code("131257", "DCM", "Cup to disc ratio vertical")
_HORIZONTAL_CDR = Code("131258", "DCM", "Cup to disc ratio horizontal")
_RIM_WIDTH = Code("131260", "DCM", "Neuroretinal rim width")
B_SCAN_CDR = {
    Direction.VERTICAL: _VERTICAL_CDR,
    Direction.HORIZONTAL: _HORIZONTAL_CDR,
    None: _local("BSCAN_CDR", "Cup to disc ratio in one B-scan"),
}
MEASUREMENTS: dict[str, tuple[Code, Code]] = {
    "vertical_cdr": (_VERTICAL_CDR, RATIO),
    "horizontal_cdr": (_HORIZONTAL_CDR, RATIO),
    "area_cdr": (Code("131256", "DCM", "Cup to disc area ratio"), RATIO),
    "cdr": (B_SCAN_CDR[None], RATIO),
    "rim_area_mm2": (Code("131259", "DCM", "Neuroretinal rim area"), _MM2),
    "rim_width_um": (_RIM_WIDTH, _UM),
    "bmo_mrw_um": (_RIM_WIDTH, _UM),
    "cup_area_mm2": (Code("131261", "DCM", "Optic cup area"), _MM2),
    "disc_area_mm2": (Code("131262", "DCM", "Optic disc area"), _MM2),
    "cup_volume_mm3": (Code("131263", "DCM", "Optic cup volume"), _MM3),
    "quality_score": (Code("111029", "DCM", "Image Quality Rating"), _SCORE),
    "cdr_at_rpe_level": (_local("CDR_RPE", "CDR at the level of the RPE ends"), RATIO),
    "vertical_cdr_at_rpe_level": (
        _local("VCDR_RPE", "Vertical CDR at the level of the RPE ends"),
        RATIO,
    ),
    "vertical_cdr_low": (_local("VCDR_LOW", "Lower end of the vertical CDR's 90% interval"), RATIO),
    "vertical_cdr_high": (
        _local("VCDR_HIGH", "Upper end of the vertical CDR's 90% interval"),
        RATIO,
    ),
    "disc_diameter_um": (_local("DISC_CHORD", "Distance between the RPE ends"), _UM),
    "disc_diameter_mm": (_local("DISC_DIAMETER", "Mean optic disc diameter"), _MM),
    "narrowest_rim_ratio": (_local("RDR_MIN", "Narrowest rim to disc ratio"), RATIO),
    "narrowest_rim_clock_hour": (_local("RDR_MIN_HOUR", "Clock hour of the narrowest rim"), _COUNT),
    "notch_clock_hour": (_local("NOTCH_HOUR", "Clock hour of the notch"), _COUNT),
    "ddls_stage": (_local("DDLS", "Disc Damage Likelihood Scale stage"), _COUNT),
    "frames_measured": (_local("FRAMES_USED", "Frames measured"), _COUNT),
    "frames_left_out": (_local("FRAMES_LEFT", "Frames left out"), _COUNT),
}
for _side in ("inferior", "superior", "nasal", "temporal"):
    _initial = _side[0].upper()
    MEASUREMENTS |= {
        f"rim_{_side}_ratio": (_local(f"RDR_{_initial}", f"Rim to disc ratio, {_side}"), RATIO),
        f"rim_{_side}_um": (_local(f"RIM_{_initial}", f"Rim width, {_side}"), _UM),
        f"bmo_mrw_{_side}_um": (_local(f"MRW_{_initial}", f"BMO minimum rim width, {_side}"), _UM),
    }
QUESTIONS = {
    "isnt_rule_holds": _local("ISNT", "ISNT rule holds"),
    "notch": _local("NOTCH", "Notch in the rim"),
}
YES_NO = {True: Code("373066001", "SCT", "Yes"), False: Code("373067005", "SCT", "No")}

# A ratio's own code carries only the current value, so differences have codes of their own.
CDR_CHANGE = _local("CDR_CHANGE", "CDR minus that of the latest comparable study")
CDR_ASYMMETRY = _local("CDR_R_MINUS_L", "CDR of the right eye minus that of the left")

PLANE_150_UM = _local("PLANE_150", "Cup at the plane 150 um above the RPE ends")
PLANE_RPE = _local("PLANE_0", "Cup at the level of the RPE ends")

_SUSPECT = Code("232079008", "SCT", "Glaucoma suspect")
_NOT_FLAGGED = _local("NOT_FLAGGED", "Not flagged")
FLAGS = {Flag.GLAUCOMA_SUSPECT: _SUSPECT, Flag.NOT_FLAGGED: _NOT_FLAGGED}
HEADLINES = {
    Headline.GLAUCOMA_SUSPECT: _SUSPECT,
    Headline.INCOMPLETE: _local("INCOMPLETE", "Incomplete"),
    Headline.NOT_FLAGGED: _NOT_FLAGGED,
    Headline.WITHDRAWN: _local("WITHDRAWN", "Withdrawn"),
}
SIDES = {
    Laterality.RIGHT: Code("24028007", "SCT", "Right"),
    Laterality.LEFT: Code("7771000", "SCT", "Left"),
}
EYE = Code("81745001", "SCT", "Eye")
OPTIC_NERVE_HEAD = Code("81016008", "SCT", "Optic nerve head")
OPTIC_CUP = _local("OPTIC_CUP", "Optic cup")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
FINDING = Code("121071", "DCM", "Finding")
COMMENT = Code("121106", "DCM", "Comment")
IMAGE_QUALITY = Code("111101", "DCM", "Image Quality")
UNUSABLE = Code("111235", "DCM", "Unusable - Quality renders image unusable")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
