"""Every JSON payload that crosses the broker. docs/mqtt.md describes them."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, MsgspecError, Struct

from pickglass.codes import AlarmCodeField
from pickglass.finding import Finding, Region
from pickglass.labels import Labels

MAX_REQUEST_BYTES = 4 << 10
MAX_UPLOAD_BYTES = 1 << 20  # of a request that carries a piece of a model
MAX_PIECE_BYTES = 256 << 10  # of a model or a picture, in one message
MAX_PUSHED_BYTES = 16_000_000  # of the picture files of one trigger
MAX_PUSH_REQUEST_BYTES = 22_000_000  # of a request that carries them, in base64
PUSHED_TOO_MUCH = (
    f"the pictures of one trigger have more than {MAX_PUSHED_BYTES // 10**6} MB",
    "send smaller ones, or save them as PNG or JPEG",
)
MAX_RESULTS = 500  # in one response
MAX_VIEWS = 16
MAX_CONTEXT_KEYS = 32
BELT = "belt"  # the `trigger` of a result for one part that was followed along a belt
MALFORMED = (MsgspecError, ValueError, OverflowError, RecursionError)  # what decoding an untrusted payload may raise

Text = Annotated[str, Meta(max_length=256)]
Transaction = Text | int | None
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$", max_length=64)]
LiveModel = Annotated[str, Meta(pattern=r"^([0-9a-f]{64})?$", max_length=64)]  # empty until a station has a model
Count = Annotated[int, Meta(ge=0, le=2**53)]
# Any flat keys. These have a meaning: lot, roll, article, specimen, rubs, and a roll's width_mm and limit.
Context = Annotated[dict[Text, Text | int | float | bool | None], Meta(max_length=MAX_CONTEXT_KEYS)]


def timestamp(seconds: float | None = None) -> str:
    """ISO 8601 UTC to the millisecond, of a Unix time or of now. As text, these sort by time."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


Millimetres = Annotated[float, Meta(ge=-1e9, le=1e9)]
Extent = Annotated[float, Meta(ge=0, le=1e6)]  # mm
RollWidth = Annotated[float, Meta(ge=1, le=1e5)]  # mm
PointLimit = Annotated[float, Meta(ge=0, le=10_000)]  # points per 100 square yards


class Mark(Struct, frozen=True):
    """A region of a picture, as a place on the roll."""

    along_mm: Millimetres  # of its start, from the start of the roll
    across_mm: Millimetres  # from the roll's edge: the left one in the picture, or the top one if it runs sideways
    length_mm: Extent
    width_mm: Extent


class FourPoint(Struct, frozen=True, kw_only=True):
    """The mill's terms for the four-point system."""

    limit: PointLimit = 40
    hole_points: Annotated[int, Meta(ge=1, le=4)] = 4
    holes: tuple[Text, ...] = ("hole", "holes")  # the labels that mean a hole, in any letter case


class Cloth(Struct, frozen=True, kw_only=True):
    """The stretch of a roll that a result's picture shows. Without a picture, the stretch is empty."""

    began: str  # when the roll was started; a roll that is inspected again gets a new one
    from_mm: Millimetres
    to_mm: Millimetres
    width_mm: RollWidth
    view_mm: Extent  # of the picture, across the roll
    marks: list[Mark] = []  # one for each of `regions`
    resumed: bool = False  # the first result after a restart: cloth that moved meanwhile was not measured
    slip_mm: Millimetres = 0.0  # what the pictures added to the measured travel since the last result
    unmatched: bool = False  # it should overlap the last judged picture, but shows none of that cloth
    terms: FourPoint = FourPoint()
    offset_mm: Millimetres = 0.0  # from the roll's edge to the picture's
    # Where the cloth's two edges lie across the roll. None: that one is not in this picture.
    edges_mm: tuple[Millimetres | None, Millimetres | None] = (None, None)
    neighbours: tuple[bool, bool] = (False, False)  # whether the station has a camera nearer to each edge
    seams: list[Mark] = []  # those that this result completes. The marks within one score nothing


class Stop(Struct, frozen=True, kw_only=True):
    """Why the machine was told to stop. It holds until it is acknowledged."""

    number: Count  # 1, 2, 3... for one station
    rule: Text  # running, repeating, points, kind or unjudged
    message: Annotated[str, Meta(max_length=1000)]  # the cause, then the remedy
    time: Text
    roll: Text | None = None
    place: Mark | None = None  # the box around the defects that caused it
    pitch_mm: Extent | None = None  # of a repeating fault


class Result(Finding, frozen=True, kw_only=True):
    """A finding, with where and when."""

    id: str  # unique for ever
    station: str
    seq: int  # 1, 2, 3... within one journal. A gap means that results were lost
    time: str
    journal: str = ""  # changes, and `seq` starts again, only if the station's state folder is lost
    clock_synced: bool = True  # false: `time` may be wrong
    trigger: str = "free"  # what asked for it
    trigger_number: int | None = None  # 1, 2, 3... since the station started, as in the Modbus registers
    missed: bool = False  # the verdict came too late for the outputs, so pass was not signalled
    interrupted: bool = False  # the first after a kill or a power cut in mid-run, which may have cost results
    camera: str | None = None  # its name, on a station with several
    cloth: Cloth | None = None  # from a station that inspects rolls
    stops: list[Stop] = []  # noqa: RUF012 (msgspec copies it). Those that this result raised
    transaction: Transaction = None
    context: Context = {}  # noqa: RUF012 (msgspec copies it)
    source: str | None = None  # the file, from a folder camera
    views: int = 1  # frames
    lamps: int = 1  # so many frames at a time were one view, each under another lamp
    mm_per_px: float | None = None  # of its pictures, on a calibrated station
    kept: bool = False  # the originals were saved, or are about to be; the `picture` request fetches them
    abridged: bool = False  # parts of it were left out to fit the broker's packet limit

    @property
    def focus(self) -> Region | None:
        return self.regions[0] if self.trigger == BELT and self.regions else None


class Totals(Struct, frozen=True, kw_only=True):
    """The parts that a station has followed along its belt. They outlive a restart."""

    since: str  # the time of the first
    lot: str | None = None
    parts: int = 0
    verdicts: dict[str, int] = {}
    labels: dict[str, dict[str, int]] = {}  # the verdicts of each name. An object that was not named is under none


class Counters(Struct, kw_only=True):
    """Since the station started."""

    results: int = 0
    verdicts: dict[str, int] = {}
    frames_skipped: int = 0  # by a station slower than its camera
    frames_lost: int = 0  # that came damaged, or not at all
    camera_faults: int = 0
    pictures_kept: int = 0
    pictures_skipped: int = 0
    requests_refused: int = 0
    triggers_unrecorded: int = 0  # refused or rejected while the journal could not take their results
    line: dict[str, int] = {}  # of triggers and outputs


class Alarm(Struct, frozen=True):
    """A fault or warning that stands until its cause is gone."""

    name: str
    message: str  # the cause, then the remedy
    since: str
    code: AlarmCodeField | None = None  # null from a station of the first release
    camera: str | None = None  # the one that it concerns, on a station with several


class Change(Struct, frozen=True, kw_only=True):
    """An entry of the change log."""

    time: str
    verb: str  # a signed verb; `file` for the station file's model; `article` for one that a named article chose
    model: str
    name: str
    previous: str | None  # the model that was live before
    key: str | None  # the name of the trusted key that signed it


class HeldModel(Struct, frozen=True, kw_only=True):
    """A model in a station's store."""

    model: Sha256
    name: str
    task: str
    article: str | None
    labels: Labels | None = None  # its pass rule


class Difference(Struct, frozen=True):
    """A result on which the candidate disagreed. Its picture is kept."""

    seq: int
    live: str  # verdict and grade or label, as in `pass 4`
    candidate: str
    source: str | None = None


class Shadow(Struct, frozen=True, kw_only=True):
    """How a candidate compares with the live model."""

    model: str
    name: str
    compared: int
    differed: int  # in verdict, grade or label
    verdicts_differed: int
    skipped: int  # while the candidate was busy
    differences: list[Difference]  # the latest


class Status(Struct, frozen=True, kw_only=True):
    """A station's state, published at intervals and retained."""

    station: str
    state: Literal["running", "fault", "stopped"]  # fault: it cannot judge, and an alarm says why
    time: str
    interval_s: float = 2.0  # the next status is due within this
    clock_synced: bool = True
    version: str = ""
    instance: str = ""  # new at each start
    uptime_s: float = 0.0
    journal: str = ""
    seq: int = 0  # the last result
    oldest: int = 1  # the first result that the journal still holds
    backlog: int = 0  # results that the broker has not acknowledged
    rate: float = 0.0  # results a second
    trigger: str = "free"
    context: Context = {}
    task: str = ""
    model: str = ""
    model_name: str = ""
    article: str | None = None
    labels: Labels | None = None
    counters: Counters | None = None
    totals: Totals | None = None  # since the journal began
    lot_totals: Totals | None = None  # of the latest part's lot
    alarms: list[Alarm] = []
    health: dict[str, float] = {}  # of the last picture
    changes: list[Change] = []  # the latest, oldest first
    shadow: Shadow | None = None
    camera_kind: str = ""  # as in the station file
    cameras: list[str] = []  # their names, on a station with several
    stops: list[Stop] = []  # those that hold the machine, oldest first

    @property
    def has_area_camera(self) -> bool:
        """Whether its kind of camera never stretches the cloth with the line's speed."""
        return self.camera_kind in ("v4l2", "picamera", "stream")


class Request(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What every request has. The response repeats its `transaction`."""

    transaction: Transaction = None


class Response(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A refusal has these fields alone, whatever the verb."""

    transaction: Transaction
    ok: bool
    error: str | None = None
    repeated: bool = False  # the transaction was served before, and this is its first answer


class TriggerRequest(Request, frozen=True, kw_only=True, omit_defaults=True):
    """Asks for one inspection."""

    context: Context = {}
    views: Annotated[int, Meta(ge=1, le=MAX_VIEWS)] | None = None  # None: as the station file says
    timeout_ms: Annotated[float, Meta(gt=0)] | None = None  # for which its sender waits: no picture is taken later
    # For a camera of kind "push": a picture's file, or one for each view.
    picture: bytes | Annotated[list[bytes], Meta(min_length=1, max_length=MAX_VIEWS)] | None = None
    picture_name: Text | None = None  # for the result's `source`
    keep: bool = False  # its pictures are kept, whatever the verdict


class TriggerResponse(Response, frozen=True, kw_only=True):
    """The result of that inspection."""

    result: Result


class ContextRequest(Request, frozen=True, kw_only=True):
    """Sets keys for every later result. A null value removes its key."""

    context: Context


class ContextResponse(Response, frozen=True, kw_only=True):
    """All the keys that are now set."""

    context: Context
    warnings: list[str] = []  # what seems amiss with them, though they are set


class ReviewRequest(Request, frozen=True, kw_only=True):
    """A person's word on a result, for the station's reports. A later one replaces it."""

    id: Text
    seq: Count
    label: Text | None  # a grade or a name. None: the picture shows nothing that can be judged
    withdrawn: bool = False  # the earlier review no longer counts, and `label` means nothing
    by: Text = ""  # the person's name


class AmendRequest(Request, frozen=True, kw_only=True):
    """A person's word on one defect of a roll, for its score. A later one for that place replaces it."""

    roll: Text
    began: Text  # as in its results' `cloth`
    place: Mark  # the defect's box
    action: Literal["dismiss", "rename", "restore"]
    label: Text | None = None  # the new name
    by: Text = ""
    id: Text = ""  # sent again under the same id, it is kept once. Empty: the station makes one
    time: Text = ""  # when the person decided; the latest counts. Empty: now
    seq: Count | None = None  # the last result in which the person can have seen it. None: the station's latest


class AcknowledgeRequest(Request, frozen=True, kw_only=True):
    """Releases the stops that hold the machine."""

    number: Count | None = None  # up to this one, so that a newer stop is not released unseen. None: all
    by: Text = ""


class Acknowledgement(Struct, frozen=True, kw_only=True):
    """A person released these stops. It is an entry of the journal's event log."""

    time: Text
    numbers: list[Count]
    by: Text = ""


class DecisionsRequest(Request, frozen=True, kw_only=True):
    """Asks for the amendments and acknowledgements that the journal holds."""

    after: Count = 0  # the `last` of the previous answer


class DecisionsResponse(Response, frozen=True, kw_only=True):
    """One page of them, oldest first. Ask again until `last` no longer grows."""

    journal: Text
    amendments: list[AmendRequest]
    acknowledgements: list[Acknowledgement]
    last: Count


class ResultsRequest(Request, frozen=True, kw_only=True):
    """Asks for a range of results from the journal, by `seq`."""

    first: Count = 1
    last: Count | None = None  # inclusive


class ResultsResponse(Response, frozen=True, kw_only=True):
    """One page of that range."""

    results: list[Result]
    next: int | None  # ask again from here for the rest of the range
    oldest: int  # the journal no longer holds any before this


class PictureRequest(Request, frozen=True, kw_only=True):
    """Asks for a piece of a result's kept picture."""

    seq: Count
    preview: bool = False  # a small JPEG with the overlay, instead of the lossless PNG
    view: Annotated[int, Meta(ge=0, lt=MAX_VIEWS)] = 0
    offset: Count = 0


class PictureResponse(Response, frozen=True, kw_only=True):
    """A piece of a file of `size` bytes. Ask again until you have them all."""

    size: int
    offset: int
    data: bytes


class CaptureRequest(Request, frozen=True, kw_only=True, omit_defaults=True):
    """A new picture as the model would get it, for teaching. It is not judged, and leaves no result."""

    shot: Text | None = None  # None takes a picture; to fetch its other pieces, name it
    offset: Count = 0
    lamp: Annotated[int, Meta(ge=0, lt=MAX_VIEWS)] = 0  # which frame of the shot, on a station with several lamps
    camera: Text | None = None  # which, on a station with several. None: each in turn


class CaptureResponse(PictureResponse, frozen=True, kw_only=True):
    """A piece of its PNG file."""

    shot: str
    mm_per_px: float | None  # of the station's profile
    lamps: int = 1  # the frames of the shot
    camera: str | None = None
    along_mm: float | None = None  # how far the cloth had travelled, on a station that inspects rolls


class ModelsRequest(Request, frozen=True, kw_only=True):
    """Asks which models a station runs and holds."""

    match: Text | None = ""  # list the held models of this name, article or start of a hash. Empty: all. Null: none


class ModelFileRequest(Request, frozen=True, kw_only=True):
    """Asks for a piece of a held model's file, to tune it or to train one like it."""

    model: Sha256
    offset: Count = 0


class ModelsResponse(Response, frozen=True, kw_only=True):
    """A station's models, and the challenge for the next change."""

    challenge: str  # the next signed request must carry it
    live: LiveModel
    previous: Sha256 | None  # where `rollback` leads
    held: list[HeldModel]
    shadow: Shadow | None


class SignedRequest(Request, frozen=True, kw_only=True, omit_defaults=True):
    """A change of model, signed by a key that the station trusts."""

    model: Sha256
    challenge: Text
    key: bytes  # Ed25519, public
    signature: bytes
    by: Text = ""  # the person for whom the key signed, for the change log


class UploadRequest(SignedRequest, frozen=True, kw_only=True):
    """A piece of a model file of `size` bytes. The last piece makes the change."""

    name: Text
    size: Count
    offset: Count
    data: bytes


class ChangeResponse(Response, frozen=True, kw_only=True):
    """The live model after a change, or after a piece of an upload."""

    live: LiveModel
    done: bool  # false: more pieces are due


class Verb(NamedTuple):
    """The payload types of one kind of request."""

    request: type[Request]
    response: type[Response]


VERBS = {
    "trigger": Verb(TriggerRequest, TriggerResponse),
    "context": Verb(ContextRequest, ContextResponse),
    "results": Verb(ResultsRequest, ResultsResponse),
    "picture": Verb(PictureRequest, PictureResponse),
    "capture": Verb(CaptureRequest, CaptureResponse),
    "review": Verb(ReviewRequest, Response),
    "amend": Verb(AmendRequest, Response),
    "acknowledge": Verb(AcknowledgeRequest, Response),
    "decisions": Verb(DecisionsRequest, DecisionsResponse),
    "model": Verb(ModelFileRequest, PictureResponse),
    "models": Verb(ModelsRequest, ModelsResponse),
    "deploy": Verb(UploadRequest, ChangeResponse),
    "shadow": Verb(UploadRequest, ChangeResponse),
    "promote": Verb(SignedRequest, ChangeResponse),
    "drop": Verb(SignedRequest, ChangeResponse),
    "rollback": Verb(SignedRequest, ChangeResponse),
    "use": Verb(SignedRequest, ChangeResponse),
}
