"""aiokafka."""

import asyncio
from itertools import chain

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from command_line import COMMIT_MS, HEARTBEAT_MS, POLL_MS, SESSION_MS, run


async def produce(address, topic, records):
    async with AIOKafkaProducer(bootstrap_servers=address) as producer:
        sends = [await producer.send(topic, value, partition=index) for index, value in records]
        await asyncio.gather(*sends)


async def consume(address, topic, member):
    class Listener(ConsumerRebalanceListener):
        def on_partitions_assigned(self, assigned):
            member.report_partitions("assigned", assigned)

        def on_partitions_revoked(self, revoked):
            member.report_partitions("revoked", revoked)

    consumer = AIOKafkaConsumer(
        bootstrap_servers=address,
        client_id=member.name,
        group_id=member.group,
        partition_assignment_strategy=[RangePartitionAssignor],
        auto_offset_reset="earliest",
        auto_commit_interval_ms=COMMIT_MS,
        session_timeout_ms=SESSION_MS,
        heartbeat_interval_ms=HEARTBEAT_MS,
        fetch_max_wait_ms=POLL_MS,
    )
    consumer.subscribe([topic], listener=Listener())
    async with consumer:
        while member.should_stay:
            fetched = await consumer.getmany(timeout_ms=POLL_MS)
            for record in chain.from_iterable(fetched.values()):
                member.report("record", record.partition, record.offset, record.value.decode())


run(
    lambda *arguments: asyncio.run(produce(*arguments)),
    lambda *arguments: asyncio.run(consume(*arguments)),
)
