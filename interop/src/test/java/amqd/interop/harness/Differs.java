package amqd.interop.harness;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/** Marks behaviour of amqd that Classic lacks. The test is left out on Classic, and docs/compatibility.md lists it. */
@Target({ElementType.METHOD, ElementType.TYPE})
@Retention(RetentionPolicy.RUNTIME)
@ExtendWith(Applicability.class)
public @interface Differs {
    /** What Classic does instead. */
    String value();
}
