import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.HdrHistogram.AtomicHistogram;
import org.HdrHistogram.Histogram;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The generator of scripts/transactions. One JVM serves every run, so that it stays warm.
 *
 * <p>Each line "ADDRESS TOPIC PARTITIONS PRODUCERS RATE MILLISECONDS" of standard input is a run.
 * With a RATE of 0, a producer's transactions follow each other at once. It prints a line as the
 * measured part begins, one as it ends, and the figures as JSON once the records have been checked.
 * Any error ends the process.
 */
public final class Transactions {
  private static final int RECORD_BYTES = 1024;
  private static final long LEAD_IN_MS = 500;
  private static final long DEADLINE_SECONDS = 120;
  private static final long ABORTED = -1;

  private enum Phase {
    LEAD_IN,
    MEASURED,
    OVER
  }

  private final String address;
  private final String topic;
  private final int partitions;
  // Between two transactions of one producer.
  private final long intervalNanos;
  // By producer, with those outside the measured part.
  private final long[] committed;
  private final CountDownLatch ready;
  private final AtomicLong measuredCommits = new AtomicLong();
  private final Histogram wholeMicros = new AtomicHistogram(SECONDS.toMicros(DEADLINE_SECONDS), 3);
  private final Histogram commitMicros = new AtomicHistogram(SECONDS.toMicros(DEADLINE_SECONDS), 3);
  private volatile Phase phase = Phase.LEAD_IN;

  private Transactions(String address, String topic, int partitions, int producers, int rate) {
    this.address = address;
    this.topic = topic;
    this.partitions = partitions;
    intervalNanos = rate == 0 ? 0 : SECONDS.toNanos(producers) / rate;
    committed = new long[producers];
    ready = new CountDownLatch(producers);
  }

  public static void main(String[] unused) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
        });
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (var line = input.readLine(); line != null; line = input.readLine()) {
      var words = line.split(" ");
      var numbers = Arrays.stream(words).skip(2).mapToInt(Integer::parseInt).toArray();
      new Transactions(words[0], words[1], numbers[0], numbers[1], numbers[2]).run(numbers[3]);
    }
  }

  private void run(long milliseconds) throws Exception {
    requireNewProtocol();
    var threads = new ArrayList<Thread>();
    for (int index = 0; index < committed.length; index++) {
      int id = index;
      var thread = new Thread(() -> produce(id));
      thread.start();
      threads.add(thread);
    }
    ready.await();
    MILLISECONDS.sleep(LEAD_IN_MS);

    System.out.println("began");
    long began = System.nanoTime();
    phase = Phase.MEASURED;
    MILLISECONDS.sleep(milliseconds);
    long commits = measuredCommits.get();
    double seconds = (System.nanoTime() - began) / 1e9;
    phase = Phase.OVER;
    System.out.println("ended");

    for (var thread : threads) {
      thread.join();
    }
    check();
    System.out.println(
        "{\"rate\": " + commits / seconds
            + percentiles("transaction", wholeMicros)
            + percentiles("commit", commitMicros)
            + "}");
  }

  private static String percentiles(String name, Histogram micros) {
    var fields = new StringBuilder();
    for (var percentile : List.of("50", "99", "99.9", "100")) {
      long value = micros.getValueAtPercentile(Double.parseDouble(percentile));
      fields.append(", \"" + name + " " + percentile + "\": " + value);
    }
    return fields.toString();
  }

  private Properties connection() {
    var settings = new Properties();
    settings.put("bootstrap.servers", address);
    return settings;
  }

  private void requireNewProtocol() throws Exception {
    try (var admin = Admin.create(connection())) {
      var features = admin.describeFeatures().featureMetadata().get().finalizedFeatures();
      var version = features.get("transaction.version");
      if (version == null || version.maxVersionLevel() < 2) {
        throw new IllegalStateException(address + " has transaction.version " + version);
      }
    }
  }

  private void produce(int id) {
    var settings = connection();
    settings.put("transactional.id", "producer-" + id);
    var value = new byte[RECORD_BYTES];
    new Random(id).nextBytes(value);
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<byte[], byte[]>(settings, bytes, bytes)) {
      producer.initTransactions();
      write(producer, value, id, ABORTED);
      producer.abortTransaction();
      ready.countDown();
      ready.await();

      long sequence = 0;
      long first = System.nanoTime() + intervalNanos * id / committed.length;
      while (phase != Phase.OVER) {
        long began = intervalNanos == 0 ? System.nanoTime() : first + sequence * intervalNanos;
        while (System.nanoTime() < began) {
          LockSupport.parkNanos(began - System.nanoTime());
        }
        write(producer, value, id, sequence++);
        long written = System.nanoTime();
        producer.commitTransaction();
        long ended = System.nanoTime();
        if (phase != Phase.LEAD_IN) {
          measuredCommits.incrementAndGet();
          wholeMicros.recordValue(NANOSECONDS.toMicros(ended - began));
          commitMicros.recordValue(NANOSECONDS.toMicros(ended - written));
        }
      }
      committed[id] = sequence;
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  /** Begins a transaction, and returns once each partition has answered for its record. */
  private void write(KafkaProducer<byte[], byte[]> producer, byte[] value, int id, long sequence) {
    ByteBuffer.wrap(value).putInt(id).putLong(sequence);
    producer.beginTransaction();
    for (int partition = 0; partition < partitions; partition++) {
      producer.send(new ProducerRecord<byte[], byte[]>(topic, partition, null, value));
    }
    producer.flush();
  }

  /** Each partition must hold each producer's committed records, in order, and nothing else. */
  private void check() {
    var settings = connection();
    settings.put("isolation.level", "read_committed");
    settings.put("auto.offset.reset", "earliest");
    settings.put("fetch.max.wait.ms", "20");
    var all = new ArrayList<TopicPartition>();
    for (int partition = 0; partition < partitions; partition++) {
      all.add(new TopicPartition(topic, partition));
    }
    long missing = 0;
    for (long count : committed) {
      missing += count * partitions;
    }
    var next = new long[partitions][committed.length];
    long deadline = System.nanoTime() + SECONDS.toNanos(DEADLINE_SECONDS);
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<byte[], byte[]>(settings, bytes, bytes)) {
      consumer.assign(all);
      while (missing > 0 || !isAtEnd(consumer)) {
        if (System.nanoTime() > deadline) {
          throw new IllegalStateException(missing + " committed records were not read");
        }
        for (var each : consumer.poll(Duration.ofMillis(20))) {
          var value = ByteBuffer.wrap(each.value());
          int id = value.getInt();
          long sequence = value.getLong();
          long expected = next[each.partition()][id]++;
          if (sequence != expected || sequence >= committed[id]) {
            throw new IllegalStateException(
                "producer " + id + " has record " + sequence + " for " + expected + " in " + each);
          }
          missing--;
        }
      }
    }
  }

  private static boolean isAtEnd(KafkaConsumer<byte[], byte[]> consumer) {
    return consumer.endOffsets(consumer.assignment()).entrySet().stream()
        .allMatch(end -> consumer.position(end.getKey()) >= end.getValue());
  }
}
