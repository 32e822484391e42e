"""Reads a Perfetto trace with the protobuf library, and by Perfetto's rules for track events."""

import functools
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import run

STATE_CLEARED = 1
NEEDS_STATE = 2


@functools.cache
def trace_message():
    descriptor_pb2 = pytest.importorskip("google.protobuf.descriptor_pb2")
    message_factory = pytest.importorskip("google.protobuf.message_factory")
    if not shutil.which("protoc"):
        pytest.skip("protoc is not installed")
    schema = Path(__file__).with_suffix(".proto")
    with tempfile.NamedTemporaryFile() as compiled:
        run("protoc", "-I", schema.parent, "-o", compiled.name, schema)
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file
    return message_factory.GetMessages(files)["Trace"]


@dataclass
class Slice:
    group: str
    track: str
    name: str
    category: str
    start: int
    end: int
    parent: "Slice | None"
    args: dict = field(default_factory=dict)


class Trace:
    def __init__(self, data):
        message = trace_message().FromString(data)
        size = message.ByteSize()
        message.DiscardUnknownFields()
        assert message.ByteSize() == size, "the trace has fields that the schema lacks"
        self.tracks = {}
        self.slices = []
        self.counters = defaultdict(list)
        self.flows = defaultdict(list)
        events = list(self._resolve(message.packet))
        stacks = defaultdict(list)
        for time, event, described in sorted(events, key=lambda timed: timed[0]):
            self._replay(time, event, described, stacks[event.track_uuid])
        assert not any(stacks.values()), "a slice never ends"

    def _resolve(self, packets):
        texts = None
        for packet in packets:
            assert packet.trusted_packet_sequence_id == 1
            if packet.sequence_flags & STATE_CLEARED:
                texts = {}
            for table, entries in packet.interned_data.ListFields():
                texts.update({(table.name, entry.iid): entry.text.decode() for entry in entries})
            if packet.HasField("track_descriptor"):
                assert packet.track_descriptor.uuid not in self.tracks
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
            if packet.HasField("track_event"):
                event = packet.track_event
                assert packet.sequence_flags & NEEDS_STATE and event.track_uuid in self.tracks
                yield packet.timestamp, event, event.name_iid and self._describe(event, texts)

    @staticmethod
    def _describe(event, texts):
        args = {}
        for arg in event.debug_annotations:
            value = getattr(arg, arg.WhichOneof("value"))
            if arg.HasField("string_value_iid"):
                value = texts["debug_annotation_string_values", value]
            args[texts["debug_annotation_names", arg.name_iid]] = value
        category = texts["event_categories", event.category_iids[0]]
        return texts["event_names", event.name_iid], category, args

    def _replay(self, time, event, described, stack):
        track = self.tracks[event.track_uuid]
        root = self.tracks[track.parent_uuid]
        group = root.process.process_name or root.name
        if event.type == event.COUNTER:
            assert track.HasField("counter")
            self.counters[group, track.name].append((time, event.double_counter_value))
            return
        if event.type == event.END:
            current = stack.pop()
            current.end = time
        else:
            name, category, args = described
            parent = stack[-1] if stack else None
            current = Slice(group, track.name, name, category, time, time, parent, args)
            self.slices.append(current)
            if event.type == event.BEGIN:
                stack.append(current)
        for flow in event.flow_ids:
            self.flows[flow].append(current)

    @property
    def processes(self):
        described = [track.process for track in self.tracks.values() if track.HasField("process")]
        return {process.pid: process.process_name for process in described}

    def where(self, **wanted):
        return [one for one in self.slices
                if all(getattr(one, key) == value for key, value in wanted.items())]
