import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.zip.CRC32;
import org.apache.kafka.clients.consumer.InvalidOffsetException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import sun.misc.Signal;

/**
 * Kafka's Java client, in the roles `produce`, `follow` and `copy`. The arguments are described in
 * ../clients.py, and the lines that it writes in ../history.py.
 */
public final class Client {
  private static final int BURST_RECORDS = 6;
  private static final int PAUSE_MS = 20;

  final String name;
  final List<TopicPartition> places = new ArrayList<>();
  final Map<String, Object> settings = new HashMap<>();
  volatile boolean isStopping;
  private final PrintStream history;

  private Client(String[] words) throws Exception {
    name = Path.of(words[1]).getFileName().toString().split("\\.")[0];
    history = new PrintStream(new FileOutputStream(words[1], true));
    settings.put("bootstrap.servers", words[2]);
    for (var topic : words[3].split(",")) {
      var parts = topic.split(":");
      for (int index = 0; index < Integer.parseInt(parts[1]); index++) {
        places.add(new TopicPartition(parts[0], index));
      }
    }
    for (var setting : List.of(words).subList(4, words.length)) {
      var parts = setting.split("=", 2);
      settings.put(parts[0], parts[1]);
    }
  }

  public static void main(String[] words) throws Exception {
    var client = new Client(words);
    Signal.handle(new Signal("TERM"), signal -> client.isStopping = true);
    switch (words[0]) {
      case "produce" -> client.produce();
      case "follow" -> client.follow();
      case "copy" -> new Copier(client).run();
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  private void produce() throws InterruptedException {
    var bytes = new ByteArraySerializer();
    var random = new Random();
    var numbers = new HashMap<TopicPartition, Integer>();
    try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
      while (!isStopping) {
        for (int left = random.nextInt(BURST_RECORDS); left >= 0; left--) {
          var place = places.get(random.nextInt(places.size()));
          var value = Long.toHexString(random.nextLong()).repeat(random.nextInt(16));
          send(producer, place, numbers.merge(place, 1, Integer::sum) - 1, value.getBytes(UTF_8));
        }
        Thread.sleep(PAUSE_MS);
      }
    }
  }

  private void send(
      KafkaProducer<byte[], byte[]> producer, TopicPartition place, int number, byte[] value) {
    var record = new ProducerRecord<byte[], byte[]>(place.topic(), place.partition(), null, value);
    var header = (name + ":" + number).getBytes(UTF_8);
    record.headers().add("id", header);
    var label = label(header, value);
    var sent = now();
    producer.send(
        record,
        (answer, error) -> {
          if (error == null) {
            note("Acked", place, answer.offset() + " " + label + " " + sent + " " + now());
          } else {
            note("Failed", place, label + ": " + error);
          }
        });
  }

  /** After a batch with a bad CRC a new consumer asks again: the old one would keep the batch. */
  private void follow() {
    var bytes = new ByteArrayDeserializer();
    var positions = new HashMap<TopicPartition, Long>();
    settings.put("auto.offset.reset", "none");
    while (!isStopping) {
      try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
        consumer.assign(places);
        places.forEach(place -> consumer.seek(place, positions.getOrDefault(place, 0L)));
        while (!isStopping) {
          for (var each : consumer.poll(Duration.ofMillis(100))) {
            var place = new TopicPartition(each.topic(), each.partition());
            var label = label(each.headers().lastHeader("id").value(), each.value());
            note("Read", place, each.offset() + " " + label + " " + now());
            positions.put(place, each.offset() + 1);
          }
        }
      } catch (InvalidOffsetException error) {
        error.partitions().forEach(place -> note("Failed", place, error.toString()));
        return;
      } catch (KafkaException error) {
        error.printStackTrace();
      }
    }
  }

  private static String label(byte[] header, byte[] value) {
    var crc = new CRC32();
    crc.update(value);
    return new String(header, UTF_8) + ":null:" + crc.getValue();
  }

  static double now() {
    return System.nanoTime() / 1e9;
  }

  void note(String kind, TopicPartition place, String rest) {
    var text = kind + " " + place.topic() + " " + place.partition() + " " + rest;
    history.print(text.replace('\n', ' ') + "\n");
  }
}
