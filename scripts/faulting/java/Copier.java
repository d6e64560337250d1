import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The role `copy`. ../copier.py describes it and its constants. */
final class Copier {
  private static final String DOOMED = "doomed-";
  private static final int DOOMED_ONE_IN = 5;
  private static final int STALLED_ONE_IN = 150;
  private static final int HOLD_MS = 100;
  private static final int RETRY_MS = 50;

  private final Client client;
  private final String source;
  private final String target;
  private final Set<TopicPartition> inputs = new HashSet<>();
  private final Random random = new Random();
  private boolean hasAborted;

  Copier(Client client) {
    this.client = client;
    source = client.places.get(0).topic();
    target = client.places.get(client.places.size() - 1).topic();
    client.places.stream().filter(place -> place.topic().equals(source)).forEach(inputs::add);
  }

  /** After a batch with a bad CRC a new consumer asks again: the old one would keep the batch. */
  void run() {
    var bytes = new ByteArrayDeserializer();
    var settings = new HashMap<String, Object>(client.settings);
    settings.put("group.id", client.name);
    settings.put("isolation.level", "read_committed");
    settings.put("auto.offset.reset", "earliest");
    settings.put("enable.auto.commit", "false");
    while (true) {
      try (var consumer = new KafkaConsumer<byte[], byte[]>(settings, bytes, bytes)) {
        consumer.subscribe(List.of(source));
        while (!client.isStopping) {
          copyWithNewProducer(consumer);
        }
        findCommitted(consumer);
        return;
      } catch (KafkaException error) {
        complain(error);
      }
    }
  }

  private void copyWithNewProducer(KafkaConsumer<byte[], byte[]> consumer) {
    var bytes = new ByteArraySerializer();
    var settings = new HashMap<String, Object>(client.settings);
    settings.put("transactional.id", client.name);
    var producer = new KafkaProducer<byte[], byte[]>(settings, bytes, bytes);
    try {
      if (succeeds(() -> producer.initTransactions())) {
        copy(consumer, producer);
      }
    } finally {
      producer.close(Duration.ZERO);
    }
  }

  /** Returns when the producer cannot even abort. */
  private void copy(
      KafkaConsumer<byte[], byte[]> consumer, KafkaProducer<byte[], byte[]> producer) {
    rewind(consumer);
    while (!client.isStopping) {
      var records = consumer.poll(Duration.ofMillis(100));
      if (records.isEmpty()) {
        continue;
      }
      var isDoomed = !hasAborted || random.nextInt(DOOMED_ONE_IN) == 0;
      var name = (isDoomed ? DOOMED : "") + System.nanoTime();
      var ends = new HashMap<TopicPartition, OffsetAndMetadata>();
      for (var each : records) {
        var place = new TopicPartition(source, each.partition());
        ends.put(place, new OffsetAndMetadata(each.offset() + 1));
      }
      var isWritten = succeeds(() -> write(consumer, producer, name, records, ends));
      if (isWritten && !isDoomed && succeeds(() -> producer.commitTransaction())) {
        ends.forEach((place, end) -> client.note("Committed", place, Long.toString(end.offset())));
        continue;
      }
      if (!succeeds(() -> producer.abortTransaction())) {
        return;
      }
      if (isWritten && isDoomed) {
        hasAborted = true;
        for (var place : ends.keySet()) {
          client.note("Aborted", new TopicPartition(target, place.partition()), name);
        }
      }
      rewind(consumer);
    }
  }

  private void write(
      KafkaConsumer<byte[], byte[]> consumer,
      KafkaProducer<byte[], byte[]> producer,
      String name,
      ConsumerRecords<byte[], byte[]> records,
      Map<TopicPartition, OffsetAndMetadata> ends) {
    producer.beginTransaction();
    var key = name.getBytes(UTF_8);
    for (var each : records) {
      var copy = new ProducerRecord<byte[], byte[]>(target, each.partition(), key, each.value());
      copy.headers().add(each.headers().lastHeader("id"));
      producer.send(copy);
    }
    pause(random.nextInt(HOLD_MS));
    if (name.startsWith(DOOMED)) {
      producer.flush(); // An abort drops what has not been sent.
    }
    producer.sendOffsetsToTransaction(new HashMap<>(ends), consumer.groupMetadata());
    if (random.nextInt(STALLED_ONE_IN) == 0) {
      pause(Integer.parseInt(client.settings.get("transaction.timeout.ms").toString()) + 1000);
    }
    pause(random.nextInt(HOLD_MS));
  }

  /** Where to go on in each partition, once no transaction holds offsets of the group. */
  private Map<TopicPartition, Long> findCommitted(KafkaConsumer<byte[], byte[]> consumer) {
    while (true) {
      try {
        var found = consumer.committed(inputs);
        var positions = new HashMap<TopicPartition, Long>();
        for (var place : inputs) {
          long offset = found.get(place) == null ? -1 : found.get(place).offset();
          client.note("FoundCommitted", place, Long.toString(offset));
          positions.put(place, Math.max(offset, 0L));
        }
        return positions;
      } catch (TimeoutException error) {
        complain(error);
      }
    }
  }

  private void rewind(KafkaConsumer<byte[], byte[]> consumer) {
    var positions = findCommitted(consumer);
    for (var place : consumer.assignment()) {
      consumer.seek(place, positions.get(place).longValue());
    }
  }

  /** A producer that has failed, or whose last call timed out, calls its state illegal. */
  private static boolean succeeds(Runnable step) {
    try {
      step.run();
      return true;
    } catch (KafkaException | IllegalStateException error) {
      complain(error);
      return false;
    }
  }

  private static void complain(RuntimeException error) {
    System.err.print(Client.now() + " ");
    error.printStackTrace();
    pause(RETRY_MS);
  }

  private static void pause(int milliseconds) {
    try {
      Thread.sleep(milliseconds);
    } catch (InterruptedException error) {
      throw new AssertionError(error);
    }
  }
}
