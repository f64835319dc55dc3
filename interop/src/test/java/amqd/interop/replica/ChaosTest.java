package amqd.interop.replica;

import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Differs;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.Session;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Harms a group on a seeded schedule under failover: clients, and checks their history. `make chaos` runs it at length. */
@NeedsClient(since = "5.10", because = "it hides repeated messages, and repeats a commit whose outcome it does not know")
@Differs("Classic has no replicated store")
class ChaosTest {
    private enum Fault { KILL, KILL_ALL, STOP, PAUSE, WIPE, ISOLATE, DEAFEN, MUTE, CUT_ONE_WAY }

    private static final int FAULTS = Integer.getInteger("chaos.faults", Fault.values().length);
    private static final long SEED = Long.getLong("chaos.seed", 1);
    private static final int ELECTION_MILLIS = 300;

    /** A client leaves a frozen node when it stops hearing from it. */
    private static final String IMPATIENT = "?wireFormat.maxInactivityDuration=3000&wireFormat.maxInactivityDurationInitalDelay=3000";

    private final Random random = new Random(SEED);
    private final List<Traffic> flows = new ArrayList<>();

    @Test
    @Timeout(value = 12, unit = TimeUnit.HOURS) // each wait inside has its own limit
    void noPromiseIsBroken() throws Exception {
        try (var group = new Group(ELECTION_MILLIS + "ms")) {
            Path file = group.node("a").home().resolve("history.txt");
            try (var history = new PrintWriter(Files.newBufferedWriter(file))) {
                group.launch().awaitLeader();
                startTraffic(group.failoverUrl(IMPATIENT) + "?initialReconnectDelay=50&maxReconnectDelay=200", history);
                playFaults(group, history);
                for (Traffic flow : flows) {
                    flow.drain();
                }
                group.awaitWhole();
            } finally {
                flows.forEach(Traffic::close);
            }
            try (var lines = Files.lines(file)) {
                var checker = new Checker(lines);
                checker.summary().forEach(line -> System.out.println(FAULTS + " faults, seed " + SEED + "; " + line));
                assertThat(checker.faults().stream().limit(20)).as("the first of %d faults in %s", checker.faults().size(), file).isEmpty();
            }
        }
    }

    private void startTraffic(String url, PrintWriter history) throws Exception {
        flows.add(new Traffic("queue", url, new ActiveMQQueue("plain"), Session.AUTO_ACKNOWLEDGE, history));
        flows.add(new Traffic("queue-transacted", url, new ActiveMQQueue("transacted"), Session.SESSION_TRANSACTED, history));
        flows.add(new Traffic("durable", url, new ActiveMQTopic("plain"), Session.CLIENT_ACKNOWLEDGE, history));
        flows.add(new Traffic("durable-transacted", url, new ActiveMQTopic("transacted"), Session.SESSION_TRANSACTED, history));
    }

    /** Faults are dealt like cards, so even a short run has every kind. The next may meet the recovery from the last. */
    private void playFaults(Group group, PrintWriter history) throws Exception {
        var deck = new ArrayList<Fault>();
        for (int round = 1; round <= FAULTS; round++) {
            if (deck.isEmpty()) {
                deck.addAll(List.of(Fault.values()));
                Collections.shuffle(deck, random);
            }
            Fault fault = deck.remove(0);
            awaitProgress();
            if (fault == Fault.WIPE) {
                group.awaitWhole(); // three nodes survive one lost disk at a time
            }
            String leader = group.awaitLeader();
            boolean atLeader = random.nextInt(4) > 0;
            String follower = Group.others(leader).get(random.nextInt(2));
            String victim = atLeader ? leader : follower;
            int millis = ELECTION_MILLIS + random.nextInt(5 * ELECTION_MILLIS);
            history.printf("# fault %d: %s of %s for %d ms; %s leads%n", round, fault, victim, millis, leader);

            for (String id : Group.IDS) {
                assertThat(group.node(id).isAlive()).as("node %s is alive; see %s", id, group.node(id).home()).isTrue();
            }
            inflict(group, fault, victim, atLeader ? follower : leader);
            Thread.sleep(millis);
            if (fault == Fault.PAUSE) {
                group.node(victim).signal("CONT");
            }
            group.switchboard.heal();
            group.launch();
        }
        awaitProgress();
    }

    private static void inflict(Group group, Fault fault, String victim, String other) throws Exception {
        Switchboard wires = group.switchboard;
        switch (fault) {
            case KILL -> group.node(victim).kill();
            case KILL_ALL -> Group.IDS.parallelStream().forEach(id -> group.node(id).kill());
            case STOP -> assertThat(group.node(victim).stop()).as("the exit code; see %s", group.node(victim).home()).isZero();
            case PAUSE -> group.node(victim).signal("STOP");
            case WIPE -> group.wipe(victim);
            case ISOLATE -> Group.others(victim).forEach(id -> {
                wires.stall(id, victim);
                wires.stall(victim, id);
            });
            case DEAFEN -> Group.others(victim).forEach(id -> wires.stall(id, victim));
            case MUTE -> Group.others(victim).forEach(id -> wires.stall(victim, id));
            case CUT_ONE_WAY -> wires.stall(victim, other);
        }
    }

    /** Waits until every flow has delivered a message that was sent from now on. */
    private void awaitProgress() {
        List<Integer> targets = flows.stream().map(Traffic::sent).toList();
        eventually(() -> {
            for (int i = 0; i < flows.size(); i++) {
                assertThat(flows.get(i).delivered()).as("progress of %s", flows.get(i).name).isGreaterThan(targets.get(i));
            }
        });
    }
}
