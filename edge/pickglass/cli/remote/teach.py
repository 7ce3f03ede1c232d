"""`pickglass teach`."""

import logging
import shlex
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec
from paho.mqtt.client import MQTTMessage

from pickglass.cli.offline.train import article_option, given_options, run_and_print
from pickglass.cli.options.broker import broker_options
from pickglass.cli.options.optics import Number
from pickglass.cli.options.outputs import REPORT, check_outputs
from pickglass.cli.options.task_flags import flags
from pickglass.cli.remote.article_folder import ArticleFolder
from pickglass.cli.remote.gathering import MIN_PICTURES, Gathering, Goal
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.inspection.pass_rule import mask_of, may_share_article
from pickglass.io.pictures import shown
from pickglass.mqtt import signing, topics
from pickglass.mqtt.capture import capture
from pickglass.mqtt.client import NoAnswer, Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.deploy import ModelDeployer, fetch_models
from pickglass.mqtt.messages import MALFORMED, Status
from pickglass.station.models.articles import article_of
from pickglass.tasks import load, load_bytes
from pickglass.tasks.api import TrainedModel, plan_training, train
from pickglass.tasks.defects.fit.learner import MIN_GOOD, Options
from pickglass.tasks.defects.fit.vetting import Reject, vet
from pickglass.tasks.retraining import sees_less
from pickglass.training.parallel import each
from pickglass.training.records import Sample
from pickglass.training.report.conclusion import MOST_FALSE_PASSES, MOST_GOOD_STOPPED
from pickglass.wording import count

TASK = "defects"
DEFAULT_PICTURES = 40
_FILE = click.Path(dir_okay=False, path_type=Path, readable=False)

log = logging.getLogger(__name__)


class _Station:
    """A running station, with its latest status."""

    status: Status

    def __init__(self, client: StationClient, name: str) -> None:
        self.client, self.name = client, topics.checked_name(name)
        self._heard = threading.Event()
        self.models = fetch_models(client, name, None)  # only a running station answers
        client.subscribe(topics.topic(name, topics.STATUS), self._note)
        if not self._heard.wait(client.timeout):
            raise PickglassError(f"{name} publishes no status", "check that this account may read its topics")

    def _note(self, message: MQTTMessage) -> None:
        with suppress(*MALFORMED):
            if not message.retain:  # which may be from before the article was named
                self.status = msgspec.json.decode(message.payload, type=Status)
                self._heard.set()

    def check_article(self, article: str) -> None:
        if not may_share_article(running := article_of(self.status.context), article):
            raise PickglassError(
                f"{self.name} is running the article {running!r}, not {article!r}",
                f"name it with `pickglass trigger --station {self.name} --set --article NAME`, and teach while it runs",
            )

    def model_for(self, article: str) -> Model | None:
        """The model that judges this article there, or that would if the article were named."""
        state = fetch_models(self.client, self.name, article)
        own = [held for held in state.held if held.article and may_share_article(held.article, article)]
        proven = [held.model for held in own if state.shadow is None or held.model != state.shadow.model]
        chosen = proven[-1] if proven else state.live if self.status.article is None else ""
        model = load_bytes(self.client.model_file(self.name, chosen), f"the model of {self.name}") if chosen else None
        return model if model and model.task == TASK else None


@click.command()
@click.argument("station")
@click.argument("data", type=click.Path(file_okay=False, path_type=Path))
@click.option("--article", callback=article_option, help="Default: the one that the station is running, or DATA's.")
@click.option("--roll", help="The group of these pictures. Default: the station's roll, or the time.")
@click.option("--metres", "--meters", type=Number(0, 10_000, min_open=True), help="Gather over this length of cloth.")
@click.option("--pictures", type=click.IntRange(MIN_PICTURES, 2000), help=f"Or so many. Default: {DEFAULT_PICTURES}.")
@click.option("--wait", type=Number(1, 86_400), default=120.0, show_default=True, help="Seconds to wait for new cloth.")
@click.option("-o", "--output", type=_FILE, metavar="MODEL.npz", help="Default: DATA.npz, beside the folder.")
@click.option("--like", type=_FILE, metavar="OLD.npz", help="Keep this model's pass rule. Default: the station's.")
@click.option("--key", type=_FILE, help="Deploy the model, signed with this .key file.")
@click.option("--shadow", is_flag=True, help="With --key: run it beside the live model.")
@click.option("--allow-looser", is_flag=True, help="With --key: although it lets more pass, or sees less.")
@click.option("--same-article", is_flag=True, help="Add this roll although it looks like another article.")
@REPORT
@broker_options
def teach(
    station: str,
    data: Path,
    article: str | None,
    roll: str | None,
    metres: float | None,
    pictures: int | None,
    wait: float,
    output: Path | None,
    like: Path | None,
    key: Path | None,
    shadow: bool,
    allow_looser: bool,
    same_article: bool,
    report: Path | None,
    broker: BrokerSettings,
    **options: Any,
) -> None:
    """Teach a defects model from the good cloth that is running past STATION, and deploy it.

    The pictures are kept in the folder DATA, which holds one article. Run it again on a later roll to add that one.
    """
    if metres and pictures:
        raise click.UsageError("give --metres or --pictures, not both")
    if (shadow or allow_looser) and not key:
        raise click.UsageError("--shadow and --allow-looser need --key")
    secret_key, folder, options = key and signing.read_secret_key(key), ArticleFolder(data), given_options(options)
    output = output or Path(f"{data.resolve() if data.name in ('', '..') else data}.npz")
    check_outputs([output, report], [*(sample.path for sample in folder.samples), *([key] if key else [])])
    with StationClient(broker) as client:
        line = _Station(client, station)
        article = folder.checked_article(article or article_of(line.status.context))
        line.check_article(article)
        old = _checked(load(like), article) if like else line.model_for(article) or _earlier(output, article)
        with tempfile.TemporaryDirectory() as scratch:
            gathering = Gathering(line.status.cameras or [None], Path(scratch), folder.digests, folder.mm_per_px)
            _gather(gathering, line, article, roll, Goal(pictures or DEFAULT_PICTURES, metres, wait))
            good = _good_cloth(gathering, options.get("ignore") or _mask_file(old, Path(scratch)))
            if (known := old or _model_of(folder)) and (folder.samples or known.card.article):
                good = _like_the_taught(good, known.at_scale(gathering.mm_per_px), same_article)
            added = folder.add(good, article, gathering.mm_per_px)
        click.echo(f"Added {count(len(added), 'picture')} to {shown(data)}, which holds {folder.summary()}.")
        if old and old.card.article and old.card.pictures > len(folder.samples):
            log.warning("The old model was taught on %d pictures, more than DATA holds.", old.card.pictures)
        defaults = {} if old else _first_options(line.status, gathering)
        plan = plan_training(TASK, data, output=output, report=report, like=old, article=article, **defaults | options)
        model = run_and_print(plan, report)
        _check_fit(model, added, output)
        if secret_key and old and old.card.article and sees_less(old.card, model.card) and not (shadow or allow_looser):
            raise PickglassError(
                f"{shown(output)} sees clearly less than the model so far, so it was not deployed",
                f"take flawed pictures out of {shown(data)} and train again; or run {_deploy_command(output, station)}",
            )
        if secret_key:
            _deploy(ModelDeployer(client, secret_key, station, allow_looser), model, output, shadow)
        else:
            click.echo(f"To run it: {_deploy_command(output, station)}")


teach.params += flags(Options)


def _checked(model: Model, article: str) -> Model:
    if model.task != TASK:
        raise PickglassError(f"--like names a {model.task} model", f"give a {TASK} model for {article!r}")
    return model


def _earlier(output: Path, article: str) -> Model | None:
    """The model of an earlier run that was never deployed."""
    model = load(output) if output.exists() else None
    if model and not (model.task == TASK and model.card.article and may_share_article(model.card.article, article)):
        raise PickglassError(f"{shown(output)} is a model of something else", "move it, or give another --output")
    return model


def _model_of(folder: ArticleFolder) -> Model | None:
    """Only to compare the new roll with, where no model of the earlier ones is left."""
    return train(TASK, folder.path) if len(folder.good) >= MIN_GOOD else None


def _mask_file(model: Model | None, scratch: Path) -> str | None:
    if model is None or mask_of(model.card) is None:
        return None
    model.save(scratch / "mask.npz")
    return str(scratch / "mask.npz")


def _first_options(status: Status, gathering: Gathering) -> dict[str, Any]:
    """What the station shows to suit it better than the defaults of `train`."""
    options: dict[str, Any] = {"speed_range": 1} if status.has_area_camera else {}
    return options | ({"per_100m": 1} if gathering.is_measured and gathering.mm_per_px else {})


def _gather(gathering: Gathering, line: _Station, article: str, roll: str | None, goal: Goal) -> None:
    unnamed = time.strftime("%Y-%m-%d %H.%M.%S")

    def running_roll() -> str:
        line.check_article(article)
        return roll or str(line.status.context.get("roll") or unnamed)

    wanted = f"{goal.metres:g} m" if goal.metres else count(goal.pictures, "picture")
    click.echo(plain(f"Gathering {wanted} of {article!r} from {line.name}. Keep good cloth running."), err=True)
    if cause := gathering.run(lambda camera: capture(line.client, line.name, camera), running_roll, goal):
        log.warning("Ended early: %s.", plain(cause))
    length = f" over {gathering.travel_mm / 1000:.1f} m" if gathering.is_measured else ""
    skipped = f" Skipped: {_tally(gathering.skipped)}." if gathering.skipped else ""
    click.echo(f"Gathered {count(sum(map(len, gathering.by_camera)), 'picture')}{length}.{skipped}")


def _good_cloth(gathering: Gathering, mask: str | None) -> list[Sample]:
    """Each camera is judged by its own pictures, so that one that differs is not taken for a flaw."""
    rejects: list[Reject] = [reject for samples in gathering.by_camera for reject in vet(samples, mask)]
    if rejects:
        click.echo(f"Left out: {_tally(Counter(reject.cause for reject in rejects))}.")
    unwanted = {reject.sample for reject in rejects}
    return [sample for samples in gathering.by_camera for sample in samples if sample not in unwanted]


def _like_the_taught(samples: Sequence[Sample], known: Model, same_article: bool) -> list[Sample]:
    """The pictures to add to the taught ones. Raises PickglassError if they seem another article, unless told so."""
    findings = each(lambda sample: known.inspect(sample.read()), samples, "comparing with the taught cloth")
    passed = [sample for sample, finding in zip(samples, findings, strict=True) if finding.verdict == "pass"]
    stopped = len(samples) - len(passed)
    if stopped <= MOST_GOOD_STOPPED * len(samples):  # the model suits this roll, so what it stops is flawed
        click.echo(f"The model so far passes {len(passed)} of these {len(samples)}. Only what it passes is added.")
        return passed
    unlike = sum(finding.measures.get("unlikeness", 0) > 1 for finding in findings)
    click.echo(f"The model so far stops {stopped} of these {len(samples)}, {unlike} of them as another weave or shade.")
    if not same_article and 2 * stopped > len(samples):
        log.warning("This may be another article, or the camera has changed. Once it is added, such cloth will pass.")
        if not (sys.stdin.isatty() and click.confirm("Is it good cloth of the same article?", err=True)):
            raise PickglassError(
                "this cloth is unlike the taught article, so nothing was added",
                "give another article its own folder; or check the cloth, light and focus, and add --same-article",
            )
    return list(samples)


def _check_fit(model: TrainedModel, added: Sequence[Sample], output: Path) -> None:
    """Raises PickglassError if it would stop the roll that it was just taught, or pass the known defects."""
    findings = each(lambda sample: model.inspect(sample.read()), added, "trying the model")
    stopped, figures = sum(finding.verdict != "pass" for finding in findings), model.training.figures
    if stopped > MOST_GOOD_STOPPED * len(added):
        cause, remedy = f"stops {stopped} of the {len(added)} new pictures", "look at them, or gather more of this roll"
    elif figures and (figures.false_pass_rate or 0) > MOST_FALSE_PASSES:
        cause, remedy = "passes too many of the labelled defects", "check DATA for defects among the good pictures"
    else:
        return
    raise PickglassError(f"{shown(output)} {cause}, so it was not deployed", remedy)


def _deploy(deployer: ModelDeployer, model: Model, output: Path, shadow: bool) -> None:
    station = deployer.station
    try:
        deployer.upload("shadow" if shadow else "deploy", model.content or b"", plain(output.name)[-100:])
    except (Refused, NoAnswer) as error:
        raise PickglassError(
            f"{station} did not take the model ({error})",
            f"it is saved, so mend that and run {_deploy_command(output, station)}",
        ) from None
    role = (
        "beside the live one; `pickglass models` compares them, and `pickglass promote` switches" if shadow else "now"
    )
    click.echo(f"{station} runs model {model.sha256[:12]} {role}.")


def _deploy_command(output: Path, station: str) -> str:
    return f"pickglass deploy {shlex.quote(shown(output))} --station {station} --key KEY"


def _tally(causes: Counter[str]) -> str:
    return ", ".join(f"{cause} ({number})" for cause, number in causes.most_common())
