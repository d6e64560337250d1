// kafkajs. The command line is described in ../__init__.py.
"use strict";

const fs = require("node:fs");
const { text } = require("node:stream/consumers");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

function connect(address, clientId) {
  // Its own logger writes to standard output.
  const logCreator = () => (entry) => console.error(JSON.stringify(entry.log));
  return new Kafka({ brokers: [address], clientId, logLevel: logLevel.WARN, logCreator });
}

async function produce(address, topic) {
  const lines = (await text(process.stdin)).trimEnd().split("\n");
  const messages = lines
    .map((line) => line.split(" "))
    .map(([partition, value]) => ({ partition: Number(partition), value }));
  const createPartitioner = Partitioners.DefaultPartitioner;
  const producer = connect(address, "kafkajs").producer({ createPartitioner });
  await producer.connect();
  await producer.send({ topic, messages });
  await producer.disconnect();
}

async function consume(address, topic, groupId, _protocol, name) {
  const report = (...words) => fs.writeSync(1, [name, ...words].join(" ") + "\n");
  const consumer = connect(address, name).consumer({
    groupId,
    sessionTimeout: 6000,
    heartbeatInterval: 200,
    maxWaitTimeInMs: 100,
  });
  let owned = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    owned = payload.memberAssignment[topic] ?? [];
    report("assigned", ...owned);
  });
  consumer.on(consumer.events.REBALANCING, () => report("revoked", ...owned.splice(0)));
  consumer.on(consumer.events.CRASH, () => process.exit(1));

  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      report("record", partition, message.offset, message.value);
    },
  });
  await text(process.stdin);
  await consumer.disconnect();
}

const [command, ...words] = process.argv.slice(2);
({ produce, consume })[command](...words);
