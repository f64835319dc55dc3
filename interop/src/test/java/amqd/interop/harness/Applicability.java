package amqd.interop.harness;

import java.lang.module.ModuleDescriptor.Version;
import java.lang.reflect.AnnotatedElement;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Applies {@link Differs} and {@link NeedsClient}. */
final class Applicability implements ExecutionCondition {
    private static final Version CLIENT = Version.parse(System.getProperty("interop.client"));

    /** Runs the marked tests on Classic after all, to see whether they still fail there. */
    private static final boolean TRY_DIFFERENCES = Boolean.getBoolean("interop.tryDifferences");

    static boolean clientIsAtLeast(String version) {
        return CLIENT.compareTo(Version.parse(version)) >= 0;
    }

    @Override
    public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
        String reason = context.getElement().map(Applicability::reasonToSkip).orElse(null);
        return reason == null ? ConditionEvaluationResult.enabled("applies") : ConditionEvaluationResult.disabled(reason);
    }

    private static String reasonToSkip(AnnotatedElement test) {
        NeedsClient needs = test.getAnnotation(NeedsClient.class);
        if (needs != null && !clientIsAtLeast(needs.since())) {
            return needs.because();
        }
        Differs differs = test.getAnnotation(Differs.class);
        if (differs != null && Product.UNDER_TEST != Product.AMQD && !TRY_DIFFERENCES) {
            return differs.value();
        }
        return null;
    }
}
