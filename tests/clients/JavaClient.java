import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's Java client with its default settings: {@code write|read ADDRESS TOPIC...}.
 *
 * <p>A record is a line of fields with commas between: timestamp, key, value, then the name and the
 * value of each header. Bytes are in base64, and "-" is null. {@code write} takes such lines on
 * standard input. {@code read} prints them, after topic, partition, offset and timestamp type.
 */
public final class JavaClient {
  private static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");
  private static final String NULL = "-";

  public static void main(String[] arguments) throws Exception {
    var topics = List.of(arguments).subList(2, arguments.length);
    switch (arguments[0]) {
      case "write" -> write(arguments[1], topics);
      case "read" -> read(arguments[1], topics);
      default -> throw new IllegalArgumentException(arguments[0]);
    }
  }

  private static void write(String address, List<String> topics) throws Exception {
    var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().toList();
    for (int partition = 0; partition < CODECS.size(); partition++) {
      Map<String, Object> settings =
          Map.of("bootstrap.servers", address, "compression.type", CODECS.get(partition));
      var bytes = new ByteArraySerializer();
      try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
        var sends = new ArrayList<Future<?>>();
        for (var topic : topics) {
          for (var line : lines) {
            sends.add(producer.send(parse(topic, partition, line)));
          }
        }
        for (var send : sends) {
          send.get();
        }
      }
    }
  }

  private static void read(String address, List<String> topics) {
    Map<String, Object> settings = Map.of("bootstrap.servers", address, "fetch.max.wait.ms", 50);
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      var partitions =
          topics.stream()
              .flatMap(topic -> consumer.partitionsFor(topic).stream())
              .map(info -> new TopicPartition(info.topic(), info.partition()))
              .toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        consumer.poll(Duration.ofMillis(100)).forEach(record -> System.out.println(format(record)));
      }
    }
  }

  private static ProducerRecord<byte[], byte[]> parse(String topic, int partition, String line) {
    var fields = line.split(",", -1);
    var record =
        new ProducerRecord<>(
            topic, partition, Long.valueOf(fields[0]), decode(fields[1]), decode(fields[2]));
    for (int i = 3; i < fields.length; i += 2) {
      record.headers().add(new String(decode(fields[i]), UTF_8), decode(fields[i + 1]));
    }
    return record;
  }

  private static String format(ConsumerRecord<byte[], byte[]> record) {
    var line = new StringJoiner(",");
    line.add(record.topic()).add("" + record.partition()).add("" + record.offset());
    line.add(record.timestampType().name).add("" + record.timestamp());
    line.add(encode(record.key())).add(encode(record.value()));
    for (var header : record.headers()) {
      line.add(encode(header.key().getBytes(UTF_8))).add(encode(header.value()));
    }
    return line.toString();
  }

  private static byte[] decode(String field) {
    return field.equals(NULL) ? null : Base64.getDecoder().decode(field);
  }

  private static String encode(byte[] bytes) {
    return bytes == null ? NULL : Base64.getEncoder().encodeToString(bytes);
  }
}
