"""A model typed as a shape."""

from msgspec.structs import asdict
from PySide6.QtWidgets import QLineEdit, QStackedWidget, QWidget

from ....model.analysis.adapt import with_model
from ....model.core.toml import typed_value
from ....model.formats.own_catalog import save_own
from ....model.present.inspection.model_facts import model_line
from ....model.workload.model_config import MAX_LAYERS, ModelConfig
from ....model.workload.model_table import read_shape, write_shape
from ...state.document import Document
from ...state.qt_objects import configured
from ..panels.fields import Field, named
from ..panels.forms import Form
from ..panels.widgets import Choice, column, holding, label, row
from .base import Dialog

_DENSE_FIELDS = [
    Field("layers", "Layers", maximum=MAX_LAYERS),
    Field("hidden", "Hidden size"),
    Field("ffn", "MLP width"),
    Field("heads", "Heads"),
    Field("kv_heads", "KV heads"),
    Field("head_dim", "Head size"),
    Field("vocab", "Vocabulary"),
    Field("context", "Context", minimum=0),
    Field("learned_positions", "Learned positions", minimum=0),
    Field("biases", "Biases", named("none", "qkv", "attention", "mlp", "all")),
    Field("gated_mlp", "Gated MLP", is_tick_box=True),
    Field("tied_embeddings", "Tied embeddings", is_tick_box=True),
    Field("qk_norm", "QK norms", is_tick_box=True),
]


def _sizes(**titles: str) -> list[Field]:
    return [Field(key, title, minimum=0) for key, title in titles.items()]


# Each page has the key by which a model shows that it has that part. The dialog opens at the last page that it has.
_PAGES = {
    "Experts": (
        "experts",
        [
            *_sizes(experts="Experts", experts_per_token="Experts per token", expert_ffn="Expert width"),
            *_sizes(shared_experts="Shared experts", shared_expert_ffn="Shared expert width"),
            *_sizes(dense_layers="Dense first layers", expert_latent="Latent width"),
            *_sizes(expert_groups_per_token="Groups per token", mtp_layers="Prediction layers"),
        ],
    ),
    "Windows": (
        "sliding_window",
        [
            *_sizes(sliding_window="Sliding window", full_attention_every="Full attention every"),
            *_sizes(full_kv_heads="KV heads without a window", full_head_dim="Head size without a window"),
        ],
    ),
    "Latent and sparse attention": (
        "kv_lora_rank",
        [
            *_sizes(kv_lora_rank="Latent KV rank", q_lora_rank="Latent query rank", qk_nope="Latent QK size"),
            *_sizes(qk_rope="Latent rotary size", v_head_dim="Value size"),
            *_sizes(index_topk="Keys chosen", index_heads="Indexer heads", index_head_dim="Indexer head size"),
        ],
    ),
    "Compressed attention": (
        "compress_ratios",
        [
            *_sizes(o_lora_rank="Output rank", residual_streams="Residual streams"),
            Field("o_groups", "Output groups"),
        ],
    ),
    "Gated-delta layers": (
        "linear_heads",
        [
            *_sizes(linear_heads="Value heads", linear_value_dim="Value size"),
            *_sizes(linear_key_heads="Key heads", linear_key_dim="Key size"),
            Field("attention_gate", "Attention has an output gate", is_tick_box=True),
        ],
    ),
    "Mamba layers": (
        "layer_pattern",
        [
            *_sizes(mamba_heads="Mamba heads", mamba_head_dim="Mamba head size", mamba_state_dim="State size"),
            Field("mamba_groups", "Groups"),
        ],
    ),
}


class ShapeDialog(Dialog):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent, "Model shape")
        self._start = document.scenario.model or read_shape({"preset": "llama3.1-8b"})
        self.name = configured(QLineEdit(self._start.title), accessibleName="Name")
        groups = (_DENSE_FIELDS, *(fields for _, fields in _PAGES.values()))
        self.forms = [Form(fields, lambda *_: self._count()) for fields in groups]
        for form in self.forms:
            form.show_values(asdict(self._start))
        self._size = label(role="heading")
        self.add_button("Save to my catalog", lambda: self._save(document), closes=False)
        self.add_button("Use this model", lambda: self._use(document, self.shape()))
        self.pattern = self._line("Layers: M Mamba, * attention, - MLP, E experts", self._start.layer_pattern)
        self.ratios = self._line("Tokens a key, by layer: 0, 4 or 128", " ".join(map(str, self._start.compress_ratios)))
        optional = column(*self._pages(), label("0 means that the model has none.", "muted"))
        self.lay_out(
            row(label("Name"), self.name), row(self.forms[0], optional, spacing=20), self._size, close_text="Cancel"
        )
        self._count()

    def _line(self, title: str, text: str) -> QLineEdit:
        line = configured(QLineEdit(text), accessibleName=title, editingFinished=self._count)
        line.setCursorPosition(0)
        return line

    def _pages(self) -> tuple[Choice, QStackedWidget]:
        pages, lines = QStackedWidget(), {"layer_pattern": self.pattern, "compress_ratios": self.ratios}
        self.page = Choice("Further parts", list(enumerate(_PAGES)), on_choice=pages.setCurrentIndex)
        for index, ((key, _), form) in enumerate(zip(_PAGES.values(), self.forms[1:], strict=True)):
            line = (label(lines[key].accessibleName()), lines[key]) if key in lines else ()
            pages.addWidget(holding(column(form, *line, None)))
            if getattr(self._start, key):
                self.page.set_value(index)
                pages.setCurrentIndex(index)
        return self.page, pages

    @staticmethod
    def _use(document: Document, shape: ModelConfig) -> None:
        document.apply("Change the model", lambda scenario: with_model(scenario, shape))

    def _save(self, document: Document) -> None:
        self._size.setText(f"Saved as {save_own('models', self.shape())}")
        document.changed.emit()

    def shape(self) -> ModelConfig:
        typed = {key: value for form in self.forms for key, value in form.values().items()}
        typed["compress_ratios"] = [typed_value(word) for word in self.ratios.text().replace(",", " ").split()]
        typed |= {"layer_pattern": self.pattern.text().strip(), "name": self.name.text()}
        return read_shape(write_shape(self._start) | typed)

    def _count(self) -> None:
        self.attempt(lambda: self._size.setText(model_line(self.shape())))
