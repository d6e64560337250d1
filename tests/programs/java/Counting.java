import java.util.Properties;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

/**
 * A Kafka Streams application: Counting ADDRESS INPUT OUTPUT STATE_DIRECTORY.
 *
 * <p>For each record it writes "COUNT VALUE" under the record's key, where COUNT is the number of
 * that key's records so far. It prints "counting" at its first, and exits at a fatal error.
 */
public final class Counting {
  private static final AtomicBoolean HAS_COUNTED = new AtomicBoolean();

  public static void main(String[] words) {
    var streams = new KafkaStreams(topology(words[1], words[2]), settings(words[0], words[3]));
    streams.setStateListener(
        (now, before) -> {
          System.out.println(now);
          if (now == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    streams.start();
  }

  private static Topology topology(String input, String output) {
    var builder = new StreamsBuilder();
    KStream<String, String> records =
        builder.stream(input, Consumed.with(Serdes.String(), Serdes.String()));
    var store = Materialized.<String, String>as(Stores.inMemoryKeyValueStore("counts"));
    KTable<String, String> counts =
        records.repartition().groupByKey().aggregate(() -> "0", Counting::count, store);
    counts.toStream().to(output);
    return builder.build();
  }

  private static String count(String key, String value, String last) {
    if (!HAS_COUNTED.getAndSet(true)) {
      System.out.println("counting");
    }
    return (Long.parseLong(last.split(" ")[0]) + 1) + " " + value;
  }

  private static Properties settings(String address, String stateDirectory) {
    var settings = new Properties();
    settings.put("bootstrap.servers", address);
    settings.put("application.id", "counting");
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("state.dir", stateDirectory);
    settings.put("replication.factor", "3");
    settings.put("default.key.serde", Serdes.StringSerde.class.getName());
    settings.put("default.value.serde", Serdes.StringSerde.class.getName());
    // Every count is written, not only the last before a commit.
    settings.put("statestore.cache.max.bytes", "0");
    // A new instance gets its share of the stores at once.
    settings.put("acceptable.recovery.lag", "1000000");
    settings.put("repartition.purge.interval.ms", "1000");
    settings.put("consumer.session.timeout.ms", "3000");
    settings.put("consumer.heartbeat.interval.ms", "300");
    settings.put("producer.transaction.timeout.ms", "7000");
    return settings;
  }
}
