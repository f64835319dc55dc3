package amqd.differential;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.util.FileSystemUtils;

/** Plays scenarios against both products in lockstep: the next step waits until both have shown the same. */
final class Player {
    /** How long a broker may take to answer. */
    static final Duration PATIENCE = Duration.ofSeconds(20);
    /** A message with this time to live expires before the next step. */
    static final int SHORT_TTL_MILLIS = 400;

    /** By then amqd has sent back over a bridge what a consumer left behind. Classic does so at once. */
    private static final int RETURN_MILLIS = 700;

    /** By then amqd has swept out a message that had expired before its commit. */
    private static final int SWEEP_MILLIS = 700;

    /** How a play ended. */
    sealed interface Result {}

    record Agreed() implements Result {}

    /** A filter recognised a difference, and so the rest was not played. */
    record Stopped(String filter) implements Result {}

    /** The two sides differed after the last step that was played. */
    record Difference(Scenario played, Line step, String text, Trace trace) implements Result {
        @Override
        public String toString() {
            return played + "After %s:\n%s".formatted(step, text).replaceAll("(?m)^", "# ");
        }
    }

    /** The pause after each step, and how long one side may lag behind the other. */
    enum Pace {
        QUICK(0, 500),
        CAREFUL(15, 700),
        SLOW(100, 3000);

        private final int pauseMillis;
        private final int lagMillis;

        Pace(int pauseMillis, int lagMillis) {
            this.pauseMillis = pauseMillis;
            this.lagMillis = lagMillis;
        }

        int pauseMillisAfter(Line step) {
            int noticing = step.is("drop", "restart") ? 5 : 0; // it has no receipt
            return pauseMillis + noticing + (step.isShortLived() ? 2 * SHORT_TTL_MILLIS : 0);
        }

        /** When to stop waiting for what lags, by System.nanoTime. */
        long deadline() {
            return System.nanoTime() + Duration.ofMillis(lagMillis).toNanos();
        }
    }

    private final List<Node> classics = List.of(new Node.Classic("one"), new Node.Classic("two"));
    private final List<Node> amqds = List.of(new Node.Amqd("one"), new Node.Amqd("two"));
    private final StompProcess stomp;
    private final Filters filters;

    // These belong to the play that is under way.
    private Side classic;
    private Side amqd;
    private Pace pace;
    private History history;

    Player(StompProcess stomp, Filters filters) {
        this.stomp = stomp;
        this.filters = filters;
    }

    Result play(Scenario scenario, Pace pace) throws Exception {
        this.pace = pace;
        Path home = Files.createTempDirectory("amqd-differential");
        try {
            Result compared = compare(scenario, home);
            if (compared instanceof Difference || compared instanceof Agreed && !isFilteredBroadly(scenario)) {
                return compared;
            }
            Result alone = new SoloPlay(scenario, pace, amqds, home.resolve("alone"), stomp).run();
            return alone instanceof Difference ? alone : compared;
        } finally {
            FileSystemUtils.deleteRecursively(home);
        }
    }

    /** The filters for bridges and for copies leave out whole cases, in which Classic loses or doubles messages. */
    private boolean isFilteredBroadly(Scenario scenario) {
        return scenario.isBridged() || scenario.all("send").stream().anyMatch(new Routes(history)::makesCopies);
    }

    private Result compare(Scenario scenario, Path home) throws Exception {
        history = new History(scenario);
        scenario.lines().stream().filter(Line::isSetting).forEach(this::admit);
        classic = new Side(history.played(), new Recorder(true, filters, history), classics, home.resolve("classic"), stomp);
        amqd = new Side(history.played(), new Recorder(false, filters, history), amqds, home.resolve("amqd"), stomp);
        Scenario played = null;
        try {
            compareAfter(new Line("start", "all"));
            for (Line step : scenario.steps()) {
                play(step);
            }
            played = history.played();
            readWhatIsLeft();
            return new Agreed();
        } catch (Disagreement e) {
            Result difference = new Difference(played == null ? history.played() : played, e.step, e.getMessage(), history.trace);
            return e.filter == null ? difference : new Stopped(e.filter);
        } finally {
            amqd.discard();
            classic.discard();
        }
    }

    private void readWhatIsLeft() throws Exception {
        play(new Line("counters", "all"));
        history.beginEnding();
        for (String client : classic.clientNames()) {
            play(new Line("disconnect", client));
        }
        Map<Line, List<String>> onAmqd = amqd.queuesWithMessages(); // a filter may have hidden their counters
        for (var broker : classic.queuesWithMessages().entrySet()) {
            String reader = broker.getKey().subject();
            play(broker.getKey());
            for (String queue : Stream.concat(broker.getValue().stream(), onAmqd.get(broker.getKey()).stream()).distinct().toList()) {
                play(new Line("subscribe", reader).with("from", queue).with("prefetch", 999));
                play(new Line("close", reader));
            }
        }
        play(new Line("counters", "all"));
    }

    /** Returns the line as the filters leave it, which may be null. */
    private Line admit(Line written) {
        Line line = history.isRepeat(written) ? null : filters.rewrite(written, history);
        if (line != null) {
            history.add(line);
        }
        return line;
    }

    private void play(Line written) throws Exception {
        Line step = admit(written);
        if (step != null) {
            compareAfter(step);
        }
    }

    private void compareAfter(Line step) throws Exception {
        onBoth(step, side -> side.play(step));
        if (pace != Pace.QUICK && step.is("close", "disconnect", "drop") && history.any(line -> line.has("replay"))) {
            Thread.sleep(RETURN_MILLIS);
        }
        if (pace != Pace.QUICK && step.is("commit") && history.any(send -> send.isShortLived() && send.subject().equals(step.subject()))) {
            Thread.sleep(SWEEP_MILLIS);
        }
        Thread.sleep(pace.pauseMillisAfter(step));
        onBoth(step, Side::flush);
        long deadline = pace.deadline();
        for (int pauseMillis = 1; ; pauseMillis = Math.min(2 * pauseMillis, 50)) {
            Mismatch mismatch = Observations.compare(classic.recorder.observations, amqd.recorder.observations);
            if (mismatch.isEmpty()) {
                return;
            }
            if (System.nanoTime() > deadline) {
                throw new Disagreement(step, mismatch.toString(), filters.explain(mismatch, history).orElse(null));
            }
            Thread.sleep(pauseMillis);
            if (step.is("counters")) {
                onBoth(step, side -> side.play(step));
            }
        }
    }

    private interface Action {
        void on(Side side) throws Exception;
    }

    /** A failure of the tester's own calls never counts as agreement, even if both sides have it. */
    private void onBoth(Line step, Action action) throws Disagreement {
        for (Side side : List.of(classic, amqd)) {
            try {
                action.on(side);
            } catch (Exception e) {
                throw new Disagreement(step, "the tester failed on %s: %s\n".formatted(side == classic ? "Classic" : "amqd", e), null);
            }
        }
    }

    private static final class Disagreement extends Exception {
        private static final long serialVersionUID = 1;
        private final transient Line step;
        private final String filter; // the one that explains it, or null

        Disagreement(Line step, String text, String filter) {
            super(text);
            this.step = step;
            this.filter = filter;
        }
    }
}
