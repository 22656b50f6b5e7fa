"""Exports examples/ranker, a small TF2 SavedModel that still names the job it was trained on.

Run it with TensorFlow installed: `python examples/export_ranker.py`.
"""

from pathlib import Path

import tensorflow as tf


class Ranker(tf.Module):
    def __init__(self):
        self.embeddings = tf.Variable(tf.reshape(tf.range(32.0), [8, 4]), name="embeddings")
        self.weights = tf.Variable(tf.fill([4, 1], 0.01), name="weights")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="words")])
    def score(self, words):
        rows = tf.gather(self.embeddings, tf.strings.to_hash_bucket_fast(words, 8))
        with tf.device("/job:worker/gpu:0"):
            return {"score": tf.sigmoid(rows @ self.weights)}


if __name__ == "__main__":
    ranker = Ranker()
    tf.saved_model.save(ranker, str(Path(__file__).with_name("ranker")), signatures=ranker.score)
