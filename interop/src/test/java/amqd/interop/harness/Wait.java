package amqd.interop.harness;

import java.time.Duration;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionFactory;
import org.awaitility.core.ThrowingRunnable;

/** Waiting on conditions. */
public final class Wait {
    /** How long a test waits for what must happen. Only a failing test waits it out. */
    public static final Duration PATIENCE = Duration.ofSeconds(Long.getLong("interop.patience", 45));

    /** How long a test watches for what must not happen. A slow machine can only make it pass. */
    public static final Duration QUIET = Duration.ofMillis(250);

    private Wait() {}

    /** Repeats the assertion until it holds. */
    public static void eventually(ThrowingRunnable assertion) {
        atMost(PATIENCE, null).untilAsserted(assertion);
    }

    /** Waits for the clock, where time itself is under test. */
    public static void untilPast(long epochMillis) throws InterruptedException {
        while (System.currentTimeMillis() <= epochMillis) {
            Thread.sleep(Math.max(1, epochMillis - System.currentTimeMillis()));
        }
    }

    static ConditionFactory atMost(Duration limit, String what) {
        return Awaitility.await(what)
                .dontCatchUncaughtExceptions() // they may be another test's
                .pollInSameThread()
                .pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(50))
                .atMost(limit);
    }
}
