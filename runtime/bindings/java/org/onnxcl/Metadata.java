package org.onnxcl;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** What a model says about itself. Text that it leaves out is empty. */
public final class Metadata {
  private final String producerName;
  private final String producerVersion;
  private final String domain;
  private final String description;
  private final String graphName;
  private final String graphDescription;
  private final long version;
  private final Map<String, String> properties = new LinkedHashMap<>();

  Metadata(byte[][] texts, long version) {
    int next = 0;
    producerName = Native.decode(texts[next++]);
    producerVersion = Native.decode(texts[next++]);
    domain = Native.decode(texts[next++]);
    description = Native.decode(texts[next++]);
    graphName = Native.decode(texts[next++]);
    graphDescription = Native.decode(texts[next++]);
    for (; next < texts.length; next += 2) {
      properties.put(Native.decode(texts[next]), Native.decode(texts[next + 1]));
    }
    this.version = version;
  }

  public String getProducerName() {
    return producerName;
  }

  public String getProducerVersion() {
    return producerVersion;
  }

  public String getDomain() {
    return domain;
  }

  public String getDescription() {
    return description;
  }

  public String getGraphName() {
    return graphName;
  }

  public String getGraphDescription() {
    return graphDescription;
  }

  public long getVersion() {
    return version;
  }

  /** The model's metadata_props, such as its labels or sample rate. */
  public Map<String, String> getProperties() {
    return Collections.unmodifiableMap(properties);
  }
}
