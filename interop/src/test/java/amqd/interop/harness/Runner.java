package amqd.interop.harness;

import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;
import static org.junit.platform.engine.discovery.DiscoverySelectors.selectMethod;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TagFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs the tests that {@code interop/run} names, and prints each failure, each skip and the totals. */
public final class Runner implements TestExecutionListener {
    /** Also prints each test that passes, with its time. */
    private static final boolean VERBOSE = Boolean.getBoolean("interop.verbose");
    private static final String CLIENT = System.getProperty("interop.client");
    private static final int MAX_MESSAGE_CHARS = 2000;

    private final Map<TestIdentifier, Long> startedAt = new ConcurrentHashMap<>();
    private final AtomicInteger passed = new AtomicInteger();
    private final AtomicInteger failed = new AtomicInteger();
    private final AtomicInteger skipped = new AtomicInteger();

    private Runner() {}

    public static void main(String[] names) throws ClassNotFoundException {
        var request = LauncherDiscoveryRequestBuilder.request();
        for (String name : names) {
            request.selectors(select(name));
        }
        String tags = System.getProperty("interop.tags", "");
        if (!tags.isEmpty()) {
            request.filters(TagFilter.includeTags(tags));
        }
        var runner = new Runner();
        long start = System.nanoTime();
        LauncherFactory.create().execute(request.build(), runner);
        System.out.printf("Client %s against %s took %.0f s.%n%s passed, %s failed, %s skipped%n",
                CLIENT, System.getProperty("interop.broker"), secondsSince(start),
                runner.passed, runner.failed, runner.skipped);
        System.exit(runner.failed.get() == 0 && runner.passed.get() + runner.skipped.get() > 0 ? 0 : 1);
    }

    private static List<? extends DiscoverySelector> select(String name) throws ClassNotFoundException {
        String[] parts = name.split("#", 2);
        Class<?> type = Class.forName(parts[0]);
        if (parts.length == 1) {
            return List.of(selectClass(type));
        }
        List<Method> methods = Arrays.stream(type.getDeclaredMethods())
                .filter(method -> method.getName().equals(parts[1]))
                .toList();
        if (methods.isEmpty()) {
            throw new IllegalArgumentException("there is no test " + name);
        }
        return methods.stream().map(method -> selectMethod(type, method)).toList();
    }

    @Override
    public void executionStarted(TestIdentifier test) {
        startedAt.put(test, System.nanoTime());
    }

    @Override
    public void executionSkipped(TestIdentifier test, String reason) {
        skipped.incrementAndGet();
        System.out.printf("SKIP %s: %s%n", describe(test), reason);
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        Throwable cause = result.getThrowable().orElse(null);
        if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
            executionSkipped(test, String.valueOf(cause));
        } else if (result.getStatus() == TestExecutionResult.Status.FAILED) {
            failed.incrementAndGet();
            System.out.print("FAIL " + describe(test) + "\n" + explain(cause).indent(4));
        } else if (test.isTest()) {
            passed.incrementAndGet();
            if (VERBOSE) {
                System.out.println("ok   %s %.1f s".formatted(describe(test), secondsSince(startedAt.get(test))));
            }
        }
    }

    private static String describe(TestIdentifier test) {
        String name = test.getDisplayName();
        if (test.getSource().orElse(null) instanceof MethodSource source) {
            String arguments = name.startsWith(source.getMethodName()) ? "" : " " + name;
            name = source.getJavaClass().getSimpleName() + "#" + source.getMethodName() + arguments;
        }
        return name + " (client " + CLIENT + ")";
    }

    /** Each cause with the frames of the tests themselves; the others are JUnit's and the client's. */
    private static String explain(Throwable failure) {
        var text = new StringBuilder();
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
            String message = cause.toString().strip();
            text.append(message, 0, Math.min(message.length(), MAX_MESSAGE_CHARS)).append('\n');
            for (StackTraceElement frame : cause.getStackTrace()) {
                if (frame.getClassName().startsWith("amqd.") && !frame.getClassName().equals(Runner.class.getName())) {
                    text.append("  at ").append(frame.getFileName()).append(':').append(frame.getLineNumber()).append('\n');
                }
            }
        }
        return text.toString();
    }

    private static double secondsSince(long nanos) {
        return (System.nanoTime() - nanos) / 1e9;
    }
}
