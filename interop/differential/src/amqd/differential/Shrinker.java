package amqd.differential;

import amqd.differential.Player.Difference;
import amqd.differential.Player.Pace;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** Takes lines and options out of a scenario for as long as the two products still differ. */
final class Shrinker {
    private static final Set<String> REQUIRED = Set.of("to", "from", "name", "body", "to0");

    private final Player player;
    private Difference difference;

    Shrinker(Player player, Difference difference) {
        this.player = player;
        this.difference = difference;
    }

    private List<Line> lines() {
        return difference.played().lines();
    }

    Difference shrink() throws Exception {
        for (String subject : lines().stream().map(Line::subject).distinct().toList()) {
            attempt(lines().stream().filter(line -> !line.subject().equals(subject)).toList());
        }
        for (int count = lines().size() / 4; count > 1; count /= 2) {
            removeLines(count);
        }
        removeLines(1);
        removeOptions();
        return difference;
    }

    private void removeLines(int count) throws Exception {
        for (int end = lines().size(); end >= count; end = Math.min(end - count, lines().size())) {
            var fewer = new ArrayList<>(lines());
            fewer.subList(end - count, end).clear();
            attempt(fewer);
        }
    }

    private void removeOptions() throws Exception {
        for (String key : lines().stream().flatMap(line -> line.options().keySet().stream()).distinct().toList()) {
            if (!REQUIRED.contains(key)) {
                attempt(lines().stream().map(line -> line.with(key, null)).toList());
            }
        }
    }

    /** A quick play can differ by chance, so a careful one must confirm it. */
    private void attempt(List<Line> candidate) throws Exception {
        var scenario = new Scenario(candidate);
        if (candidate.equals(lines()) || !(player.play(scenario, Pace.QUICK) instanceof Difference)) {
            return;
        }
        if (player.play(scenario, Pace.CAREFUL) instanceof Difference confirmed) {
            difference = confirmed;
        }
    }
}
