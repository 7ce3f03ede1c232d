"""The stable words by which programs tell reasons and alarms apart. docs/codes.md says what each one means."""

from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta

Code = Literal[
    # The picture cannot be read, or is not one.
    "unreadable",
    "bad_picture",
    # The picture gate.
    "dark",
    "glare",
    "defocus",
    "motion_blur",
    "blur",
    "no_cloth",
    "another_cloth",
    "no_part",
    "wrong_lamps",
    "bad_reference",
    # Coverage.
    "hidden",
    "soft_patch",
    "odd_patch",
    "magnification",
    "less_in_view",
    "frame_size",
    "no_colour",
    "surplus_object",
    "cut_object",
    "faint_object",
    "small_object",
    "long_object",
    "touching_object",
    "blurred_part",
    # A judge is in doubt.
    "between_grades",
    "unlike_taught",
    "untaught_grade",
    "views_differ",
    "faint_defect",
    "unsure_allowed",
    "no_clear_match",
    "cut_part",
    "mixed_parts",
    "too_many_parts",
    "not_measured",
    "lost_part",
    # A kit or a part fails.
    "wrong_count",
    "damaged",
    "out_of_tolerance",
    # The station.
    "camera_fault",
    "frozen_picture",
    "no_more_pictures",
    "stale_trigger",
    "too_many_triggers",
    "late_picture",
    "late_verdict",
    "no_model",
    "wrong_article",
    "bad_context",
    "no_scale",
    "lost_track",
    "storage_fault",
    "name_clash",
    "stopping",
    "inspection_failed",
    # A person's review, on a sheet.
    "unusable",
    "no_pass_rule",
]
AlarmCode = Literal[
    "camera",
    "frozen",
    "inspection",
    "lamp",
    "focus",
    "dirt",
    "broker",
    "delivery",
    "clash",
    "disk",
    "hung_disk",
    "journal",
    "journal_damage",
    "state_folder",
    "model_file",
    "article",
    "context",
    "outputs",
    "late",
    "belt",
]
# In a payload they are plain text, so that a reader of today accepts the codes of a later station.
CodeField = Annotated[str, Meta(extra_json_schema={"enum": list(get_args(Code))})]
AlarmCodeField = Annotated[str, Meta(extra_json_schema={"enum": list(get_args(AlarmCode))})]


class Reason(NamedTuple):
    """Why a finding is `review` or `invalid`, or why a kit fails."""

    code: Code
    text: str  # the cause, then the remedy, for people


def in_words(code: str) -> str:
    """A code as people read it."""
    return code.replace("_", " ")
