"""Other models, made cheaply from one."""

from msgspec import structs

from pickglass import modelfile


def variant(content, **fields):
    """The model with those fields of its card changed, sealed again."""
    contents = modelfile.unpack(content, "the model")
    return modelfile.pack(contents._replace(card=structs.replace(contents.card, **fields)))
