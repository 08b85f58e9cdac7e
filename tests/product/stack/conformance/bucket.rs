use futures::TryStreamExt;
use plangate_base::Digest;
use plangate_store::ports::{Bucket, CopySource, Part, PutMode};

use super::{Subject, conforms, refusal};

/// The bytes that came, and the size of the whole.
async fn read(bucket: &dyn Bucket, key: &str, part: Part<'_>) -> (String, u64) {
    let object = bucket.get(key, part).await.unwrap();
    let chunks: Vec<_> = object.body.try_collect().await.unwrap();
    (String::from_utf8(chunks.concat()).unwrap(), object.size)
}

async fn objects(Subject { ports, .. }: Subject) {
    let (bucket, key) = (&*ports.bucket, "own/a é+%.txt");
    assert_eq!(refusal(bucket.get(key, Part::Latest).await), "NoSuchKey");
    assert_eq!(refusal(bucket.size(key).await), "NotFound");
    bucket
        .put(key, "first".into(), PutMode::OnlyNew)
        .await
        .unwrap();
    assert_eq!(
        refusal(bucket.put(key, "late".into(), PutMode::OnlyNew).await),
        "PreconditionFailed"
    );
    bucket
        .put(key, "second".into(), PutMode::Replace)
        .await
        .unwrap();
    assert_eq!(bucket.size(key).await.unwrap(), 6);
    assert_eq!(
        read(bucket, key, Part::Range(1..=2)).await,
        ("ec".into(), 6)
    );
    assert_eq!(
        read(bucket, key, Part::Range(3..=99)).await,
        ("ond".into(), 6)
    );
    assert_eq!(
        refusal(bucket.get(key, Part::Range(6..=9)).await),
        "InvalidRange"
    );

    let (newest, cursor) = bucket.versions("own/", None, 1).await.unwrap();
    let (oldest, cursor) = bucket
        .versions("own/", Some(&cursor.unwrap()), 5)
        .await
        .unwrap();
    let found = newest
        .iter()
        .chain(&oldest)
        .map(|one| (one.key.as_str(), one.bytes, one.latest));
    assert_eq!(
        (Vec::from_iter(found), cursor),
        (vec![(key, 6, true), (key, 5, false)], None)
    );
    assert_eq!(
        read(bucket, key, Part::Version(&oldest[0].id)).await.0,
        "first"
    );

    let source = CopySource {
        bucket: bucket.name(),
        key,
        version: Some(&oldest[0].id),
    };
    bucket.copy(source, "own/copy").await.unwrap();
    assert_eq!(read(bucket, "own/copy", Part::Latest).await.0, "first");
    bucket.delete_version(key, &newest[0].id).await.unwrap();
    assert_eq!(read(bucket, key, Part::Latest).await.0, "first");
    assert_eq!(
        refusal(bucket.get(key, Part::Version(&newest[0].id)).await),
        "NoSuchVersion"
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "").unwrap();
    bucket.put_file("own/empty", file.path()).await.unwrap();
    bucket
        .put("owned", "apart".into(), PutMode::Replace)
        .await
        .unwrap();
    let list = async |after, limit| {
        let (listed, more) = bucket.list("own/", after, limit).await.unwrap();
        (
            Vec::from_iter(listed.into_iter().map(|one| (one.key, one.bytes))),
            more,
        )
    };
    assert_eq!(
        list(None, 2).await,
        (vec![(key.into(), 5), ("own/copy".into(), 5)], true)
    );
    assert_eq!(
        list(Some("own/copy"), 2).await,
        (vec![("own/empty".into(), 0)], false)
    );
}

async fn links(Subject { ports, .. }: Subject) {
    let (bucket, key) = (&*ports.bucket, "own/by link");
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let link = bucket
        .link_to_put(key, &Digest::of("promised"))
        .await
        .unwrap();
    for (body, status) in [("another", 400), ("promised", 200)] {
        let request = client.put(&link.url).headers(
            link.headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect(),
        );
        assert_eq!(request.body(body).send().await.unwrap().status(), status);
    }
    let first = bucket.versions(key, None, 1).await.unwrap().0.remove(0).id;
    bucket
        .put(key, "later".into(), PutMode::Replace)
        .await
        .unwrap();
    for (version, expected) in [(None, "later"), (Some(first.as_str()), "promised")] {
        let link = bucket.link_to_get(key, version).await.unwrap();
        let reply = client.get(link.url).send().await.unwrap();
        assert_eq!(reply.text().await.unwrap(), expected);
    }
}

#[test]
fn objects_have_versions_ranges_and_listings() {
    conforms(objects);
}

#[test]
fn a_link_takes_only_the_promised_bytes_and_gives_its_version() {
    conforms(links);
}
