package amqd.differential;

import amqd.differential.Player.Agreed;
import amqd.differential.Player.Difference;
import amqd.differential.Player.Pace;
import amqd.differential.Player.Result;
import java.nio.file.Path;
import java.util.List;

/** Plays a scenario as it was written against amqd alone, so that what the filters take out of the comparison is still checked. */
final class SoloPlay {
    private final Scenario scenario;
    private final Pace pace;
    private final History history;
    private final Side amqd;

    SoloPlay(Scenario scenario, Pace pace, List<Node> nodes, Path home, StompProcess stomp) {
        // With that option, a STOMP frame does not say which queue it is from.
        this.scenario = !scenario.uses("protocol") ? scenario
                : new Scenario(scenario.lines().stream().map(line -> line.with("setOriginalDestination", null)).toList());
        this.pace = pace;
        history = new History(this.scenario);
        this.scenario.lines().stream().filter(Line::isSetting).forEach(history::add);
        amqd = new Side(history.played(), new Recorder(false, new Filters(List.of()), history), nodes, home, stomp);
    }

    Result run() throws Exception {
        List<String> faults;
        try {
            amqd.play(new Line("start", "all"));
            amqd.flush();
            for (Line step : scenario.steps()) {
                play(step);
            }
            readWhatIsLeft();
            faults = awaitDeliveries();
        } catch (Exception e) {
            faults = List.of("the tester failed: " + e);
        } finally {
            amqd.discard();
        }
        String text = "On amqd alone, without filters:\n  " + String.join("\n  ", faults) + "\n";
        return faults.isEmpty() ? new Agreed() : new Difference(scenario, history.present(), text, history.trace);
    }

    private void play(Line step) throws Exception {
        if (history.isRepeat(step) || step.is("race", "watch", "counters")) {
            return;
        }
        history.add(step);
        amqd.play(step);
        Thread.sleep(pace.pauseMillisAfter(step));
        amqd.flush();
    }

    /** The readers stay open, so that a message which both brokers hold is seen twice. */
    private void readWhatIsLeft() throws Exception {
        for (String client : amqd.clientNames()) {
            play(new Line("disconnect", client));
        }
        history.beginEnding();
        for (var broker : amqd.queuesWithMessages().entrySet()) {
            if (!broker.getValue().isEmpty()) {
                play(broker.getKey());
                play(new Line("subscribe", broker.getKey().subject()).with("from", String.join(",", broker.getValue())).with("prefetch", 9999));
            }
        }
    }

    private List<String> awaitDeliveries() throws InterruptedException {
        long deadline = pace.deadline();
        List<String> faults = DeliveryCheck.faults(history);
        while (!faults.isEmpty() && System.nanoTime() < deadline) {
            Thread.sleep(50);
            faults = DeliveryCheck.faults(history);
        }
        return faults;
    }
}
