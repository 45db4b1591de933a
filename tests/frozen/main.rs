//! Programs as users write them. From the first release on they are never edited, only added to.

mod polynomial;

#[test]
fn polynomial() -> luxel::Result<()> {
    polynomial::run()
}
