"""A model typed as a shape."""

from msgspec.structs import asdict
from PySide6.QtWidgets import QLineEdit, QWidget

from ....model.analysis.adapt import with_model
from ....model.formats.own_catalog import save_own
from ....model.present.inspection.model_facts import model_line
from ....model.workload.model_config import MAX_LAYERS, ModelConfig, read_shape, write_shape
from ...state.document import Document
from ...state.qt_objects import configured
from ..panels.fields import Field, Form, named
from ..panels.widgets import column, label, row
from .base import Dialog

_DENSE_FIELDS = [
    Field("layers", "Layers", most=MAX_LAYERS),
    Field("hidden", "Hidden size"),
    Field("ffn", "MLP width"),
    Field("heads", "Heads"),
    Field("kv_heads", "KV heads"),
    Field("head_dim", "Head size"),
    Field("vocab", "Vocabulary"),
    Field("context", "Context", least=0),
    Field("learned_positions", "Learned positions", least=0),
    Field("biases", "Biases", named("none", "qkv", "attention", "mlp", "all")),
    Field("gated_mlp", "Gated MLP", most=True),
    Field("tied_embeddings", "Tied embeddings", most=True),
    Field("qk_norm", "QK norms", most=True),
]
_OPTIONAL_FIELDS = [
    Field(key, title, least=0)
    for key, title in {
        "experts": "Experts",
        "experts_per_token": "Experts per token",
        "expert_ffn": "Expert width",
        "shared_experts": "Shared experts",
        "dense_layers": "Dense first layers",
        "sliding_window": "Sliding window",
        "full_attention_every": "Full attention every",
        "kv_lora_rank": "Latent KV rank",
        "q_lora_rank": "Latent query rank",
        "qk_nope": "Latent QK size",
        "qk_rope": "Latent rotary size",
        "v_head_dim": "Latent value size",
    }.items()
]


class ShapeDialog(Dialog):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent, "Model shape")
        self._start = document.scenario.model or read_shape({"preset": "llama3.1-8b"})
        self.name = configured(QLineEdit(self._start.title), accessibleName="Name")
        self.forms = [Form(fields, lambda *_: self._count()) for fields in (_DENSE_FIELDS, _OPTIONAL_FIELDS)]
        for form in self.forms:
            form.show_values(asdict(self._start))
        self._size = label(role="heading")
        self.add_button("Save to my catalog", lambda: self._save(document), closes=False)
        self.add_button("Use this model", lambda: self._use(document, self.shape()))
        optional = column(self.forms[1], label("0 means that the model has none.", "muted"), None)
        self.lay_out(
            row(label("Name"), self.name), row(self.forms[0], optional, spacing=20), self._size, close_text="Cancel"
        )
        self._count()

    @staticmethod
    def _use(document: Document, shape: ModelConfig) -> None:
        document.edit("Change the model", lambda scenario: with_model(scenario, shape))

    def _save(self, document: Document) -> None:
        self._size.setText(f"Saved as {save_own('models', self.shape())}")
        document.changed.emit()

    def shape(self) -> ModelConfig:
        return read_shape(
            write_shape(self._start) | self.forms[0].values() | self.forms[1].values() | {"name": self.name.text()}
        )

    def _count(self) -> None:
        self.attempt(lambda: self._size.setText(model_line(self.shape())))
