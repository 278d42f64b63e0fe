"""A graph as the bytes of a CSV, TSV, JSON, GraphML or Excel file."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cvxtopo.errors import InputError, import_extra
from cvxtopo.output import FilePath, escaped

if TYPE_CHECKING:
    from cvxtopo.graph import Graph

_FORBIDDEN_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def encoder_for(path: FilePath) -> Callable[[Graph], bytes]:
    """The encoder that the file's extension names. Fails at once if it is unknown or lacks its extra."""
    suffix = Path(path).suffix.lower()
    if suffix == ".graphml":
        import_extra("networkx", "graph")
        return _graphml
    if suffix == ".xlsx":
        import_extra("openpyxl", "excel")
        return _workbook
    if suffix == ".json":
        return _json
    if suffix in ("", ".csv", ".txt", ".tsv"):
        return partial(delimited, separator="\t" if suffix == ".tsv" else ",")
    raise InputError(f"cannot write {path}: the formats are .csv, .tsv, .json, .graphml and .xlsx")


def delimited(graph: Graph, separator: str = ",") -> bytes:
    """The edge table in UTF-8, with every digit of each number."""
    ends = {end: graph.edges[end].map(escaped) for end in ("source", "target")}
    return graph.edges.assign(**ends).to_csv(sep=separator, index=False, lineterminator="\n").encode()


def _json(graph: Graph) -> bytes:
    # JSON has neither NaN nor infinity.
    finite = graph.edges.notna() & ~graph.edges.isin([float("inf"), -float("inf")])
    edges = graph.edges.astype(object).where(finite, None).to_dict("records")
    document = {"directed": graph.directed, "nodes": graph.nodes, "edges": edges}
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def _graphml(graph: Graph) -> bytes:
    _refuse_control_characters(graph)
    buffer = io.BytesIO()
    import_extra("networkx", "graph").write_graphml_xml(graph.to_networkx(), buffer)
    return buffer.getvalue()


def _workbook(graph: Graph) -> bytes:
    """Unlike CSV, this marks names as text, so that SEPT1 and 007 survive in a spreadsheet."""
    _refuse_control_characters(graph)
    book = import_extra("openpyxl", "excel").Workbook()
    sheet = book.active
    sheet.title = "edges"
    for row in (graph.edges.columns, *graph.edges.itertuples(index=False)):
        sheet.append(list(row))
    for cell in (*sheet["A"], *sheet["B"]):
        cell.data_type, cell.number_format = "s", "@"
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def _refuse_control_characters(graph: Graph) -> None:
    for name in filter(_FORBIDDEN_IN_XML.search, graph.nodes):
        raise InputError(f"the name {name!r} has a control character, which only CSV and JSON can hold")
