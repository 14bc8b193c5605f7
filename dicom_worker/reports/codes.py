"""The coded concepts of the report that are not measurements. No validator checks these."""

from dicom_worker.analysis.records import Flag, Laterality
from dicom_worker.findings.headline import Headline
from dicom_worker.measurements import PAPER_PLANE_UM, Concept, Unit, local


def unit(of: Unit) -> Concept:
    assert of.ucum
    return Concept(of.ucum, "UCUM", of.name)


YES_NO = {True: Concept("373066001", "SCT", "Yes"), False: Concept("373067005", "SCT", "No")}

# A ratio's own code carries only the current value, so differences have codes of their own.
CDR_CHANGE = local("CDR_CHANGE", "CDR minus that of the latest comparable study")
CDR_ASYMMETRY = local("CDR_R_MINUS_L", "CDR of the right eye minus that of the left")
RNFL_CHANGE = local("RNFL_CHANGE", "Mean RNFL minus that of the latest comparable study")
RNFL_ASYMMETRY = local("RNFL_R_MINUS_L", "Mean RNFL of the right eye minus that of the left")

PLANES = {
    PAPER_PLANE_UM: local("PLANE_150", "Cup at the plane 150 um above the RPE ends"),
    0: local("PLANE_0", "Cup at the level of the RPE ends"),
}

_SUSPECT = Concept("232079008", "SCT", "Glaucoma suspect")
_NOT_FLAGGED = local("NOT_FLAGGED", "Not flagged")
FLAGS = {Flag.GLAUCOMA_SUSPECT: _SUSPECT, Flag.NOT_FLAGGED: _NOT_FLAGGED}
HEADLINES = {
    Headline.GLAUCOMA_SUSPECT: _SUSPECT,
    Headline.INCOMPLETE: local("INCOMPLETE", "Incomplete"),
    Headline.NOT_FLAGGED: _NOT_FLAGGED,
    Headline.WITHDRAWN: local("WITHDRAWN", "Withdrawn"),
}
SIDES = {
    Laterality.RIGHT: Concept("24028007", "SCT", "Right"),
    Laterality.LEFT: Concept("7771000", "SCT", "Left"),
}
EYE = Concept("81745001", "SCT", "Eye")
OPTIC_NERVE_HEAD = Concept("81016008", "SCT", "Optic nerve head")
OPTIC_CUP = local("OPTIC_CUP", "Optic cup")
IMAGING_PROCEDURE = Concept("363679005", "SCT", "Imaging procedure")
FINDING = Concept("121071", "DCM", "Finding")
COMMENT = Concept("121106", "DCM", "Comment")
IMAGE_QUALITY = Concept("111101", "DCM", "Image Quality")
UNUSABLE = Concept("111235", "DCM", "Unusable - Quality renders image unusable")
QUALITATIVE_EVALUATIONS = Concept("C0034375", "UMLS", "Qualitative Evaluations")
PROCESSING_EQUIPMENT = Concept("109102", "DCM", "Processing Equipment")

# TID 1500 and the templates that it includes
MEASUREMENT_REPORT = Concept("126000", "DCM", "Imaging Measurement Report")
LANGUAGE = Concept("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Concept("en-US", "RFC5646", "English (United States)")
OBSERVER_TYPE = Concept("121005", "DCM", "Observer Type")
DEVICE = Concept("121007", "DCM", "Device")
DEVICE_UID = Concept("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Concept("121013", "DCM", "Device Observer Name")
PROCEDURE_REPORTED = Concept("121058", "DCM", "Procedure reported")
IMAGING_MEASUREMENTS = Concept("126010", "DCM", "Imaging Measurements")
MEASUREMENT_GROUP = Concept("125007", "DCM", "Measurement Group")
TRACKING_IDENTIFIER = Concept("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Concept("112040", "DCM", "Tracking Unique Identifier")
FINDING_SITE = Concept("363698007", "SCT", "Finding Site")
LATERALITY = Concept("272741003", "SCT", "Laterality")
ALGORITHM_NAME = Concept("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Concept("111003", "DCM", "Algorithm Version")
METHOD = Concept("370129005", "SCT", "Measurement Method")
SOURCE = Concept("260753009", "SCT", "Source")
SOURCE_OF_MEASUREMENT = Concept("121112", "DCM", "Source of Measurement")

# The Segmentation
ANATOMICAL_STRUCTURE = Concept("91723000", "SCT", "Anatomical Structure")
ARTIFICIAL_INTELLIGENCE = Concept("123110", "DCM", "Artificial Intelligence")
SEGMENTATION = Concept("113076", "DCM", "Segmentation")
PROCESSED_IMAGE = Concept("121322", "DCM", "Source image for image processing operation")
