"""The index of a station's models: which are held, in which order they ran, and which is in force for each article."""

import msgspec
from msgspec import Struct, structs

from pickglass.labels import name_key
from pickglass.mqtt.messages import HeldModel
from pickglass.station.storage.journal import Journal

FACT = "models"  # of the journal
MOST_ARTICLES = 1000  # with so many, an index has about 300 kB


class ModelIndex(Struct, frozen=True, kw_only=True):
    """The journal's fact `models`."""

    held: list[HeldModel] = []  # the latest to be live last; those that never were, first
    history: list[str] = []  # the live model last; `rollback` goes back along it
    candidate: str | None = None
    file: str | None = None  # the hash of the station file's model at the last change

    def article_keys(self) -> dict[str, str]:
        """The `name_key` of each held model's article, by its hash, if it names one."""
        return {held.model: name_key(held.article) for held in self.held if held.article}

    def in_force(self) -> dict[str, str]:
        """By an article's `name_key`, the last model that ran for it and was not rolled back."""
        keys = self.article_keys()
        return {keys[model]: model for model in self.history if model in keys}

    def waiting_articles(self) -> frozenset[str]:
        """The `name_key` of each article with a model in force, but for the one that ran last."""
        keys = self.article_keys()
        ran = [keys[model] for model in self.history if model in keys]
        return frozenset(ran) - set(ran[-1:])

    def history_for(self, article: str) -> list[str]:
        """The history with that article's models moved to its end, so that `rollback` goes back among them."""
        keys, wanted = self.article_keys(), name_key(article)
        return sorted(self.history, key=lambda model: keys.get(model) == wanted)

    def trimmed(self, most: int) -> "ModelIndex":
        """With at most so many models, besides the one in force for each article. The least lately used go."""
        in_force = set(self.in_force().values())
        needed = {*self.history[-2:], self.candidate}
        others = [held.model for held in self.held if held.model not in in_force]
        gone = set([model for model in others if model not in needed][: max(0, len(others) - most)])
        history = [model for model in self.history if model not in gone]
        recent, older = history[-most:], reversed(dict.fromkeys(reversed(history[:-most])))
        history = [*(model for model in older if model not in recent), *recent]
        return structs.replace(self, held=[held for held in self.held if held.model not in gone], history=history)


def read_index(journal: Journal | None) -> ModelIndex:
    """Empty for a station that has never run."""
    return msgspec.json.decode((journal and journal.fact(FACT)) or "{}", type=ModelIndex)
