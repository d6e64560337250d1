package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// After every key has been written once, one in this many is written again.
	rewriteStride   = 5
	recordsPerBatch = 4000
	fetchBytes      = 8 << 20
	pollInterval    = 50 * time.Millisecond
	// A batch's base offset and length come before what its length counts.
	lengthEnd = 12
	// Its CRC covers what follows it.
	crcEnd = 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A keyedLog is one partition whose records follow from their offsets. The last record rewrites
// the one before it, so that one goes only when compaction has taken in the whole log.
type keyedLog struct {
	*connection
	topic string
	keys  int64
}

func (l keyedLog) end() int64 {
	return l.keys + (l.keys+rewriteStride-1)/rewriteStride + 1
}

func (l keyedLog) survives(offset int64) bool {
	if offset < l.keys {
		return offset%rewriteStride != 0
	}
	return offset != l.end()-2
}

// scramble maps different numbers to different ones.
func scramble(number int64) uint64 {
	mixed := uint64(number) * 0x9e3779b97f4a7c15
	return mixed ^ mixed>>32
}

// contents returns a key of 16 bytes and a value of 16, in the given space.
func (l keyedLog) contents(offset int64, space *[32]byte) (key, value []byte) {
	number := offset
	if offset >= l.keys {
		number = (min(offset, l.end()-2) - l.keys) * rewriteStride
	}
	for index, word := range [...]int64{number, ^number, offset + l.keys, ^(offset + l.keys)} {
		binary.BigEndian.PutUint64(space[8*index:], scramble(word))
	}
	return space[:16], space[16:]
}

func (l keyedLog) encode(from, to int64) []byte {
	var records, body []byte
	var space [32]byte
	for offset := from; offset < to; offset++ {
		key, value := l.contents(offset, &space)
		body = binary.AppendVarint(append(body[:0], 0, 0), offset-from)
		body = append(binary.AppendVarint(body, int64(len(key))), key...)
		body = append(binary.AppendVarint(body, int64(len(value))), value...)
		body = append(body, 0)
		records = append(binary.AppendVarint(records, int64(len(body))), body...)
	}
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(to - from - 1), NumRecords: int32(to - from), Records: records,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthEnd-4:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcEnd-4:], crc32.Checksum(batch[crcEnd:], castagnoli))
	return batch
}

func (l keyedLog) fill() {
	size := 0
	for from := int64(0); from < l.end(); from += recordsPerBatch {
		batch := l.encode(from, min(from+recordsPerBatch, l.end()))
		size += len(batch)
		answer := call[*kmsg.ProduceResponse](l.connection, 9, &kmsg.ProduceRequest{
			Acks: -1, TimeoutMillis: int32(deadline.Milliseconds()),
			Topics: []kmsg.ProduceRequestTopic{
				{Topic: l.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
			},
		}).Topics[0].Partitions[0]
		expectSuccess("a produce", answer.ErrorCode)
		if answer.BaseOffset != from {
			log.Fatalf("record %d was given offset %d", from, answer.BaseOffset)
		}
	}
	report(map[string]float64{"bytes": float64(size), "records": float64(l.end())})
}

// read visits the records from one offset up to another.
func (l keyedLog) read(from, to int64, maxBytes int32, visit func(offset int64, record *kmsg.Record)) {
	for from < to {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = from, maxBytes
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		answer := call[*kmsg.FetchResponse](l.connection, 12, request).Topics[0].Partitions[0]
		expectSuccess("a fetch", answer.ErrorCode)

		// An answer may end in part of a batch, which does not decode.
		var batch kmsg.RecordBatch
		var record kmsg.Record
		for rest := answer.RecordBatches; batch.ReadFrom(rest) == nil; rest = rest[lengthEnd+batch.Length:] {
			if crc32.Checksum(rest[crcEnd:lengthEnd+batch.Length], castagnoli) != uint32(batch.CRC) {
				log.Fatalf("the batch at offset %d is damaged", batch.FirstOffset)
			}
			for records := batch.Records; len(records) > 0; {
				length, prefix := binary.Varint(records)
				if err := record.ReadFrom(records); err != nil {
					log.Fatal(err)
				}
				records = records[prefix+int(length):]
				if offset := batch.FirstOffset + int64(record.OffsetDelta); from <= offset && offset < to {
					visit(offset, &record)
				}
			}
			from = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		}
	}
}

// await returns when the last record but one has gone.
func (l keyedLog) await() {
	for isThere := true; isThere; {
		time.Sleep(pollInterval)
		isThere = false
		l.read(l.end()-2, l.end()-1, 1, func(int64, *kmsg.Record) { isThere = true })
	}
	report(map[string]float64{})
}

// check wants the last record of each key, in order and at its own offset, and no other.
func (l keyedLog) check() {
	var space [32]byte
	count, previous := int64(0), int64(-1)
	l.read(0, l.end(), fetchBytes, func(offset int64, record *kmsg.Record) {
		key, value := l.contents(offset, &space)
		if offset <= previous || !bytes.Equal(record.Key, key) || !bytes.Equal(record.Value, value) {
			log.Fatalf("the record at offset %d is out of order, or has other bytes", offset)
		}
		if !l.survives(offset) {
			log.Fatalf("the record at offset %d should have been compacted away", offset)
		}
		count, previous = count+1, offset
	})
	if count != l.keys {
		log.Fatalf("%d of %d keys are left", count, l.keys)
	}
	report(map[string]float64{})
}
