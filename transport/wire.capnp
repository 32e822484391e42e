# What wrappers, clients and aggregators say to each other. transport/wire.h explains each message.
@0x92eacf8286ca4023;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("dprof::transport::schema");

struct Message {
  version @0 :UInt16;

  union {
    chunk @1 :UInt64;
    hello @2 :Hello;
    welcome @3 :Text;
    refusal @4 :Text;
    receipt @5 :Receipt;
    pulse @6 :Pulse;
    signal @7 :UInt8;
    notice @8 :Text;
    ping @9 :Ping;
    request @10 :Request;
    answer @11 :Answer;
    standstill @12 :Standstill;
  }
}

struct Hello {
  jobId @0 :Text;
  jobName @1 :Text;
  wrappers @2 :Int32;
  settings @3 :List(Setting);
  wrapper @4 :Int32;
  token @5 :Text;
  clock @6 :Text;
  resume @7 :Text;
  isShard @8 :Bool;
  firstShard @9 :Text;

  struct Setting {
    name @0 :Text;
    value @1 :Text;
  }
}

struct Receipt {
  stored @0 :List(UInt64);
  refused @1 :List(UInt64);
  reason @2 :Text;
  runIsRemoved @3 :Bool;
}

struct Pulse {
  nowNs @0 :Int64;
  windowBytes @1 :UInt64;
  switches @2 :UInt32;
  details @3 :UInt32;
  capturing @4 :Bool;
  shouldProbe @5 :Bool;
  jobEnded @6 :Bool;
}

struct Ping {
  sentNs @0 :Int64;
  receivedNs @1 :Int64;
  clock @2 :Text;
}

struct Request {
  run @0 :Text;
  hasCapture @1 :Bool;
  capture @2 :UInt8;
}

struct Standstill {
  jobId @0 :Text;
  chunks @1 :List(Data);
}

struct Answer {
  runDirectory @0 :Text;
  wrappers @1 :Int32;
  status @2 :Data;
}
