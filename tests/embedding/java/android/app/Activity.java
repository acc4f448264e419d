package android.app;

import android.content.res.AssetManager;
import android.os.Bundle;
import android.widget.TextView;
import java.io.File;
import java.nio.file.Path;

/** Test stand-in. Usage: Activity CLASS ASSETS CACHE, which creates that activity. */
public class Activity {
  private AssetManager assets;
  private File cache;

  public static void main(String[] arguments) throws ReflectiveOperationException {
    Activity activity = (Activity) Class.forName(arguments[0]).getConstructor().newInstance();
    activity.assets = new AssetManager(Path.of(arguments[1]), false);
    activity.cache = new File(arguments[2]);
    activity.onCreate(null);
  }

  protected void onCreate(Bundle savedState) {}

  public void setContentView(TextView view) {}

  public final void runOnUiThread(Runnable action) {
    action.run();
  }

  public AssetManager getAssets() {
    return assets;
  }

  public File getCodeCacheDir() {
    return cache;
  }
}
