import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's Java client. The command line is described in ../__init__.py. */
public final class Program {
  private static final BufferedReader INPUT =
      new BufferedReader(new InputStreamReader(System.in, UTF_8));

  public static void main(String[] words) throws Exception {
    switch (words[0]) {
      case "produce" -> produce(words[1], words[2]);
      case "transact" -> transact(words[1], words[2]);
      case "consume" -> consume(words[1], words[2], words[3], words[4], new Member(words[5]));
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  private static Properties connection(String address) throws IOException {
    var settings = new Properties();
    settings.put("bootstrap.servers", address);
    if (System.getenv("CLIENT_PROPERTIES") != null) {
      try (var file = new FileReader(System.getenv("CLIENT_PROPERTIES"), UTF_8)) {
        settings.load(file);
      }
      var tokenFile = settings.getProperty("sasl.oauthbearer.token.endpoint.url", "");
      System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", tokenFile);
    }
    return settings;
  }

  private static void produce(String address, String topic) throws Exception {
    var settings = connection(address);
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(settings, text, text)) {
      var sends = new ArrayList<Future<?>>();
      for (var line : INPUT.lines().toList()) {
        var words = line.split(" ");
        sends.add(
            producer.send(new ProducerRecord<>(topic, Integer.valueOf(words[0]), null, words[1])));
      }
      for (var send : sends) {
        send.get();
      }
    }
  }

  private static void transact(String address, String topic) throws Exception {
    var settings = connection(address);
    settings.put("transactional.id", topic);
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(settings, text, text)) {
      producer.initTransactions();
      for (var line : INPUT.lines().toList()) {
        var words = line.split(" ");
        producer.beginTransaction();
        for (int index = 1; index < words.length; index++) {
          producer.send(new ProducerRecord<>(topic, index - 1, null, words[index])).get();
        }
        if (words[0].equals("commit")) {
          producer.commitTransaction();
        } else {
          producer.abortTransaction();
        }
      }
    }
  }

  private static void consume(
      String address, String topic, String group, String protocol, Member member)
      throws IOException {
    var settings = connection(address);
    settings.putAll(protocolSettings(protocol));
    settings.put("client.id", member.name());
    settings.put("group.id", group);
    settings.put("auto.offset.reset", "earliest");
    settings.put("auto.commit.interval.ms", 100);
    settings.put("fetch.max.wait.ms", 100);
    if (System.getenv("CLIENT_ISOLATION") != null) {
      settings.put("isolation.level", System.getenv("CLIENT_ISOLATION"));
    }
    var endOfInput = CompletableFuture.runAsync(() -> INPUT.lines().count());
    var text = new StringDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, text, text)) {
      consumer.subscribe(List.of(topic), member);
      while (!endOfInput.isDone()) {
        for (var each : consumer.poll(Duration.ofMillis(100))) {
          member.report("record " + each.partition() + " " + each.offset() + " " + each.value());
        }
      }
    }
  }

  private static Map<String, Object> protocolSettings(String protocol) {
    return switch (protocol) {
      case "eager" -> classic(RangeAssignor.class);
      case "cooperative" -> classic(CooperativeStickyAssignor.class);
      case "consumer" -> Map.of("group.protocol", "consumer");
      default -> throw new IllegalArgumentException(protocol);
    };
  }

  private static Map<String, Object> classic(Class<?> assignor) {
    return Map.of(
        "group.protocol", "classic",
        "partition.assignment.strategy", assignor.getName(),
        "session.timeout.ms", 6000,
        "heartbeat.interval.ms", 200);
  }

  private record Member(String name) implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      report("assigned" + numbers(partitions));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      report("revoked" + numbers(partitions));
    }

    void report(String event) {
      System.out.print(name + " " + event + "\n");
    }

    private static String numbers(Collection<TopicPartition> partitions) {
      return partitions.stream().map(each -> " " + each.partition()).collect(joining());
    }
  }
}
