"""The user's own GPUs, systems, models and lessons: adding one, and finding the files that cannot be read."""

from itertools import count
from pathlib import Path

from ..core.catalog import data_folder, own_path, unreadable
from ..core.errors import ShardscopeError
from ..core.records import write_record
from ..core.text import file_stem
from ..core.toml import toml_text
from ..hardware.gpu import every_gpu_id, find_gpu, gpu_ids
from ..hardware.machine import Machine, every_machine_id, find_machine, machine_ids
from ..present.lessons.library import every_lesson_id, find_lesson, lesson_ids
from ..workload.model_config import ModelConfig
from ..workload.model_table import every_model_id, model_ids, preset_shape
from .atomic import write_atomically


def new_own_file(kind: str, name: str, data: bytes) -> Path:
    """Never over an earlier one."""
    stem, folder = file_stem(name, 60) or "unnamed", data_folder() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ShardscopeError(f"Cannot create {folder}: {error.strerror}.") from error
    path, numbers = folder / f"{stem}.toml", count(2)
    while path.exists():
        path = folder / f"{stem}-{next(numbers)}.toml"
    write_atomically(path, data)
    return path


def save_own(kind: str, record: Machine | ModelConfig) -> Path:
    table = {"format": 1} | {key: value for key, value in write_record(record).items() if key != "preset"}
    return new_own_file(kind, record.title, toml_text(table).encode())


def catalog_complaints() -> list[str]:
    catalogs = {
        "gpus": (gpu_ids, every_gpu_id, find_gpu),
        "systems": (machine_ids, every_machine_id, find_machine),
        "models": (model_ids, every_model_id, preset_shape),
        "lessons": (lesson_ids, every_lesson_id, find_lesson),
    }
    complaints = []
    for kind, (listed, every, read) in catalogs.items():
        for entry_id, reason in unreadable(sorted(set(every()) - set(listed())), read).items():
            path = own_path(kind, entry_id)
            complaints.append(f"Your own {path} was left out. {reason.removeprefix(f'{path}: ')}")
    return complaints
