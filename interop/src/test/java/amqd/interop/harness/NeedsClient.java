package amqd.interop.harness;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/** Leaves a test out for clients that cannot run it against any broker. */
@Target({ElementType.METHOD, ElementType.TYPE})
@Retention(RetentionPolicy.RUNTIME)
@ExtendWith(Applicability.class)
public @interface NeedsClient {
    /** Clients older than this version leave the test out. */
    String since();

    /** What they lack. */
    String because();
}
