# The payload of a chunk, before zstd compresses it. README.md, beside this, gives the codings.
@0x8a6a066883b6ece4;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("dprof::schema");

struct Payload {
  texts @0 :Data;
  # Each text as a varint length and its bytes. A text column holds positions in this list, counted
  # from 1; 0 is the empty text.

  tables @1 :List(Table);
}

struct Table {
  # A reader skips a table or column whose id it does not know.

  id @0 :UInt8;
  rows @1 :UInt32;
  columns @2 :List(Column);
  # A column that is absent has its default in every row.

  values @3 :Data;
  # The columns' bytes, one column after another.
}

struct Column {
  id @0 :UInt8;
  coding @1 :Coding;
  bytes @2 :UInt32;
}

enum Coding {
  constant @0;  # One varint, which is every row's value.
  plain @1;     # A varint for each row.
  delta @2;     # A varint for each row: its difference from the row before.
}
