package amqd.differential;

import java.util.List;
import java.util.SplittableRandom;

/** Seeded random choices. */
final class Dice {
    private final SplittableRandom random;

    Dice(long seed) {
        random = new SplittableRandom(seed);
    }

    boolean chance(int percent) {
        return random.nextInt(100) < percent;
    }

    int between(int least, int most) {
        return random.nextInt(least, most + 1);
    }

    <T> T pick(List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }

    String pick(String... choices) {
        return pick(List.of(choices));
    }

    /** Returns one of the choices with the given chance, and otherwise null. */
    String maybe(int percent, String... choices) {
        return chance(percent) ? pick(choices) : null;
    }
}
