"""Other models, made cheaply from one."""

from msgspec import structs

from pickglass.inspection import model_file


def variant(content, **fields):
    """The model with those fields of its card changed, sealed again."""
    contents = model_file.unpack(content, "the model")
    return model_file.pack(contents._replace(card=structs.replace(contents.card, **fields)))
